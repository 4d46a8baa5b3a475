import turnsight

model = turnsight.load()
for score in model.score("examples/claude-code.jsonl"):
    print(score.turn, score.p_correction, score.likeliest_kind, score.evidence)
