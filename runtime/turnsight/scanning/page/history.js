// The turns, the state in the URL, and which turns that state selects.

const data = JSON.parse(document.getElementById("data").textContent);
const { turns, transcripts } = data; // the newest turn comes first

for (const transcript of transcripts) transcript.turns = [];
for (const turn of turns) {
  const transcript = transcripts[turn.transcript];
  const [request, answer, reply] = (turn.words ?? []).map((index) => data.texts[index]);
  const typed = (turn.typed ?? []).map((said) => ({ ...said, turn, text: data.texts[said.text] }));
  const { repository, agent, conversation } = transcript;
  const day = turn.when.slice(0, 10);
  Object.assign(turn, { transcript, repository, agent, conversation, day, request, answer, reply, typed });
  transcript.turns.push(turn);
}
for (const transcript of transcripts) transcript.turns.sort((a, b) => a.number - b.number);

const turnsById = new Map(turns.map((turn) => [turn.id, turn]));
const turnsAt = (indexes) => indexes.map((index) => turns[index]);
const withoutWords = turns.filter((turn) => !turn.words).length;
const where = (turn) => turn.transcript.source + (turn.line ? `:${turn.line}` : "");

// Days are ISO dates in the time zone of the scan. The browser's own zone must not move them.
const DAY = 86_400_000;
const addDays = (day, days) => new Date(Date.parse(day) + days * DAY).toISOString().slice(0, 10);
const daysBetween = (first, last) => Math.round((Date.parse(last) - Date.parse(first)) / DAY);
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const monthName = (day) => MONTHS[day.slice(5, 7) - 1];
const dayName = (day) => `${Number(day.slice(8))} ${monthName(day)}`;
const isDay = (text) => /^\d{4}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));

const FILTERS = ["q", "repository", "agent", "model", "kind", "from", "to"];
const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, ""]));
const STATE = [...FILTERS, "list", "sort", "shown", "turn"];
let state;

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(STATE.map((name) => [name, given.get(name) ?? ""]));
  for (const name of ["from", "to"]) if (!isDay(state[name])) state[name] = "";
}

function addressOf(change) {
  const entries = Object.entries({ ...state, ...change }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

const isFiltered = () => FILTERS.some((name) => state[name].trim());
const normalised = (text) => text.replace(/\s+/g, " ").toLowerCase();
const query = () => normalised(state.q).trim();

function searchable(turn) {
  const said = [turn.request, turn.answer, turn.reply, ...turn.typed.map(({ text }) => text)];
  const about = [turn.repository, turn.agent, turn.model, where(turn), turn.id, ...(turn.evidence ?? [])];
  return [...said, ...about].map((text) => normalised(text ?? "")).join("\n");
}

// The kind is left to the caller: a rate of one kind needs all replies, and a list only that kind.
function selectedTurns({ from, to } = state) {
  const wanted = ["repository", "agent", "model"].filter((name) => state[name]);
  const words = query();
  return turns.filter(
    (turn) =>
      wanted.every((name) => turn[name] === state[name]) &&
      (!from || turn.day >= from) &&
      (!to || turn.day <= to) &&
      (!words || (turn.searchable ??= searchable(turn)).includes(words)),
  );
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
