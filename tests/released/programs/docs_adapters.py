import turnsight

adapter = turnsight.load_adapter("smollm2", escalate_at=0.8)  # also precision=, threads=
adapter.score("Who wrote Middlemarch?").action  # or a list of messages
