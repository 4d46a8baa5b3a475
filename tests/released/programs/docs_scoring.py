import turnsight
from turnsight.trace import Assistant, UserTurn, tool_call, tool_result

model = turnsight.load()  # or a folder; precision=, threads=
for score in model.score("examples/claude-code.jsonl"):
    print(score.turn, score.p_correction, model.base_rate, score.likeliest_kind)

live = model.conversation()
live.push(UserTurn("Make the import test pass."))
live.push(tool_call("Bash", {"command": "pytest -q"}))
live.push(tool_result("1 failed, 12 passed", "error"))
live.push(Assistant("It should work now."))
print(live.score().to_json())
