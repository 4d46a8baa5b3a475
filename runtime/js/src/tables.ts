// tests/reference/live.py writes this file from the Python tables. Do not edit it.

export const COMMON_TOOLS = {
  "read": "read Read cat open view read_file NotebookRead",
  "edit": "edit Edit str_replace str_replace_editor apply_patch MultiEdit NotebookEdit",
  "write": "write Write create create_file",
  "run": "bash Bash shell run_terminal_cmd execute python",
  "search": "grep Grep Glob glob search search_dir search_file find_file codebase_search list_dir LS",
  "external": "WebFetch WebSearch web_search fetch"
};
export const AGENT_TOOLS = {
  "read": "read readfile readmanyfiles readlints view viewimage goto scrollup scrolldown readfiles",
  "edit": "edit editfile editnotebook multiedit replace strreplace searchreplace insert patch applypatch delete deletefile strreplaceeditor strreplacebasededittool fileeditor editor texteditor replaceinfile applydiff insertcontent searchandreplace notebookedit",
  "write": "write writefile create createfile writetofile",
  "run": "bash shell powershell terminal run runshellcommand runterminalcmd runipython executebash executeipythoncell bashcommand execcommand shellcommand readbash writebash execute executecommand runcommands",
  "search": "grep rg glob find ls list listdirectory grepsearch searchfilecontent semanticsearch codesearch searchfiles listfiles searchcodebase listcodedefinitionnames",
  "external": "webfetch websearch googlewebsearch browse browser browseinteractive callmcptool calltoolmcp fetchurl fetchwebcontent browseraction usemcptool usemcpserver"
};
export const OTHER_PATHS = ["absolute_path", "dir_path", "target_file", "target_notebook"];
export const OLD = ["old_string", "oldString", "old_str", "oldText", "old_text"];
export const NEW = ["new_string", "newString", "new_str", "newText", "new_text", "content", "contents", "file_text", "insert_text"];
export const PATCH = ["input", "patch", "patchText"];
export const ERRORS = ["Error", "ERROR", "Ran into [", "<tool_use_error>", "apply_patch verification failed", "No replacement was performed", "File already exists at"];
export const TOOL_OUTPUT = ["<returncode>", "<tool_response>", "EXECUTION RESULT of [", "OBSERVATION:"];
