name: turnsight
description: Points out the coding agent's commits and runs that are worth a second look, from their transcripts.
branding:
  icon: eye
  color: gray-dark

inputs:
  paths:
    description: Transcripts, folders or patterns, one on each line.
  entire:
    description: A range of commits whose Entire checkpoints to judge.
  entire-remote:
    description: The remote or address to fetch those checkpoints from. If it is empty, nothing is fetched.
    default: origin
  prompt:
    description: The prompt, which a headless run's output lacks.
  prompt-file:
    description: The same, from a file.
  fail-above:
    description: Fail if a forecast is above this probability.
  fail-on:
    description: Fail on these evidence codes, separated by commas or white space.
  fail-commits:
    description: With `true`, those rules also fail the turns that made a commit.
    default: "false"
  review-budget:
    description: The band that is worth a second look, such as 10%.
  config:
    description: A settings file, in place of the nearest one.
  model:
    description: A bundle's folder, in place of the shipped one.
  model-hash:
    description: Refuse a bundle with any other hash.
  precision:
    description: fp32 or int8.
  text:
    description: With `true`, the reports quote the turn. Transcripts hold secrets.
    default: "false"
  working-directory:
    description: Where to run. Other paths are relative to it.
    default: .
  python:
    description: The Python to install with, 3.11 or later.
    default: python3
  wheels:
    description: A folder of wheels to install from, with no network.

outputs:
  exit-code:
    description: 0 no breach, 1 a breach, 2 wrong usage, 3 could not check everything.
    value: ${{ steps.check.outputs.exit-code }}
  json:
    description: The path of the JSON report, if one was made.
    value: ${{ steps.check.outputs.json }}
  junit:
    description: The path of the JUnit report, if one was made.
    value: ${{ steps.check.outputs.junit }}
  markdown:
    description: The path of the Markdown report, if one was made.
    value: ${{ steps.check.outputs.markdown }}

# Inputs reach the scripts only as variables: a prompt is often whatever someone typed in an issue.
runs:
  using: composite
  steps:
    - id: install
      name: Install turnsight
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        WHEELS: ${{ inputs.wheels }}
      run: |
        venv=$(mktemp -d "$RUNNER_TEMP/turnsight.XXXXXX")
        # -I, so that no module of the repository under review is imported.
        "$PYTHON" -I -m venv "$venv"
        scripts=$venv/bin
        [[ -d $scripts ]] || scripts=$venv/Scripts
        what=("$GITHUB_ACTION_PATH")
        [[ -z $WHEELS ]] || what=(--no-index "--find-links=$WHEELS" turnsight)
        "$scripts/python" -I -m pip install --quiet --no-compile --disable-pip-version-check "${what[@]}"
        echo "command=$scripts/turnsight" >> "$GITHUB_OUTPUT"

    - id: fetch
      name: Fetch Entire's checkpoints
      if: inputs.entire != '' && inputs.entire-remote != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ENTIRE: ${{ inputs.entire }}
        REMOTE: ${{ inputs.entire-remote }}
      run: |
        # No checkout brings the refs that hold one checkpoint each, so we ask for those of the range.
        # Each refspec is a pattern, because git does not fail on a pattern that matches nothing.
        refspecs() {
          echo '+refs/heads/entire/checkpoints/v1*:refs/remotes/fetched/entire/checkpoints/v1*'
          git log --format=%B --end-of-options "$ENTIRE" -- |
            sed -nE 's|.*Entire-Checkpoint:[[:space:]]*([0-9A-Za-z]+).*|refs/entire/checkpoints/*/\1|p' |
            sort -u | sed 's|.*|+&:&|'
        }
        # The check itself then names each checkpoint that is missing.
        refspecs | GIT_TERMINAL_PROMPT=0 git fetch --quiet --no-tags --stdin -- "$REMOTE" ||
          echo "::warning title=turnsight::Entire's checkpoints could not be fetched."

    - id: check
      name: Check the transcripts
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TURNSIGHT: ${{ steps.install.outputs.command }}
        PATHS: ${{ inputs.paths }}
        ENTIRE: ${{ inputs.entire }}
        PROMPT_TEXT: ${{ inputs.prompt }}
        PROMPT_FILE: ${{ inputs.prompt-file }}
        FAIL_ABOVE: ${{ inputs.fail-above }}
        FAIL_ON: ${{ inputs.fail-on }}
        FAIL_COMMITS: ${{ inputs.fail-commits }}
        REVIEW_BUDGET: ${{ inputs.review-budget }}
        CONFIG: ${{ inputs.config }}
        MODEL: ${{ inputs.model }}
        MODEL_HASH: ${{ inputs.model-hash }}
        PRECISION: ${{ inputs.precision }}
        TEXT: ${{ inputs.text }}
      run: |
        out=$(mktemp -d "$RUNNER_TEMP/turnsight-reports.XXXXXX")
        reports=(json=report.json junit=junit.xml markdown=summary.md)
        arguments=(--format=github)
        for report in "${reports[@]}"; do
          arguments+=("--report=${report%=*}=$out/${report#*=}")
        done

        option() { [[ -z $2 ]] || arguments+=("--$1=$2"); }
        option entire "$ENTIRE"
        option prompt "$PROMPT_TEXT"
        option prompt-file "$PROMPT_FILE"
        option fail-above "$FAIL_ABOVE"
        option fail-on "$FAIL_ON"
        option review-budget "$REVIEW_BUDGET"
        option config "$CONFIG"
        option model "$MODEL"
        option model-hash "$MODEL_HASH"
        option precision "$PRECISION"
        [[ $FAIL_COMMITS != true ]] || arguments+=(--fail-commits)
        [[ $TEXT != true ]] || arguments+=(--text)

        # Split at line ends only, and expand patterns. One that matches nothing stays, and is an error.
        arguments+=(--)
        IFS=$'\r\n'
        shopt -s globstar 2> /dev/null || true # the bash of macOS has none
        for path in $PATHS; do
          arguments+=("$path")
        done

        code=0
        "$TURNSIGHT" check "${arguments[@]}" || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        for report in "${reports[@]}"; do
          [[ ! -f $out/${report#*=} ]] || echo "${report%=*}=$out/${report#*=}" >> "$GITHUB_OUTPUT"
        done
        [[ ! -f $out/summary.md ]] || cat "$out/summary.md" >> "$GITHUB_STEP_SUMMARY"
        exit "$code"
