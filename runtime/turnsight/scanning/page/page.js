// The list of turns and the timelines. Transcript text only ever enters the page as text nodes.
"use strict";

const PAGE = 15;
const GIST = 200;
const FILTERS = ["project", "agent", "model", "kind"];
const byId = (id) => document.getElementById(id);
const { baseRate, transcripts } = JSON.parse(byId("data").textContent);
const base = `base rate ${baseRate?.toFixed(2) ?? "unknown"}`;

for (const transcript of transcripts) {
  const { project, agent, turns } = transcript;
  const readings = turns.map((turn) => turn.reading).filter((reading) => reading !== undefined);
  transcript.when = turns[0].when;
  transcript.count = turns.length;
  if (readings.length) transcript.reading = readings.reduce((sum, reading) => sum + reading) / readings.length;
  turns.sort((a, b) => a.number - b.number);
  for (const turn of turns) {
    Object.assign(turn, { transcript, project, agent });
    // A reply that is no correction has no kind.
    turn.kind = turn.reading < 0.5 ? undefined : turn.kind?.replaceAll("_", " ");
  }
}
const turns = transcripts.flatMap((transcript) => transcript.turns.slice().reverse());
// Forecasts seldom come near 1, so a timeline draws them against the highest.
const highest = turns.reduce((most, turn) => Math.max(most, turn.forecast), baseRate ?? 0.01);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== undefined));
  return node;
}

function withShares(node, shares) {
  for (const [name, share] of Object.entries(shares)) {
    if (share !== null && share !== undefined) node.style.setProperty(`--${name}`, `${100 * share}%`);
  }
  return node;
}

const small = (text) => element("small", {}, text);
const where = (turn) => turn.transcript.source + (turn.line ? `:${turn.line}` : "");

function meter(share, sort) {
  if (share === undefined) return "–";
  const bar = withShares(element("span"), { share, base: baseRate });
  return element("div", { className: `meter ${sort}` }, share.toFixed(2), bar);
}

function figures(turn) {
  const unread = turn.last ? "no reply" : "reply not read";
  const reply = turn.reading === undefined ? unread : `reading ${turn.reading.toFixed(2)}`;
  return `Turn ${turn.number}, ${turn.when}: forecast ${turn.forecast.toFixed(2)} (${base}), ${reply}`;
}

function timeline(transcript, chosen, choose) {
  const strip = withShares(element("div", { className: "timeline" }), { "base-height": baseRate && baseRate / highest });
  for (const turn of transcript.turns) {
    const bar = element("button", { title: figures(turn), tabIndex: chosen ? 0 : -1 });
    bar.classList.toggle("unread", turn.reading === undefined);
    bar.setAttribute("aria-pressed", turn === chosen);
    bar.onclick = (event) => {
      event.stopPropagation();
      choose(turn);
    };
    strip.append(withShares(bar, { "forecast-share": turn.forecast / highest, "reading-share": turn.reading }));
  }
  return strip;
}

function showTurn(cell, turn) {
  const [request, answer, reply] = turn.words ?? [];
  const parts = {
    Request: request,
    Answer: answer,
    Reply: reply,
    Words: !turn.words && "Not in this page. turnsight scan --text --html FILE includes those of every turn.",
    Evidence: turn.evidence?.join("\n"),
    Where: where(turn),
  };
  const facts = Object.entries(parts).filter(([, text]) => text).flatMap(([name, text]) => [
    element("dt", {}, name),
    element("dd", { className: name.toLowerCase() }, text),
  ]);
  const strip = timeline(turn.transcript, turn, (other) => {
    showTurn(cell, other);
    cell.querySelector("[aria-pressed=true]").focus();
  });
  const key = "This transcript, turn by turn: forecasts above, scaled to your highest, with dashes at the base rate; readings below.";
  cell.replaceChildren(small(key), strip, element("strong", {}, figures(turn)), element("dl", {}, ...facts));
}

// Opens `turn` below `row`, or with none closes what is open there.
function expand(row, turn) {
  if (row.getAttribute("aria-expanded") === "true") row.nextSibling.remove();
  row.setAttribute("aria-expanded", Boolean(turn));
  if (!turn) return;
  const cell = element("td", { colSpan: row.cells.length });
  showTurn(cell, turn);
  row.after(element("tr", { className: "detail" }, cell));
}

function gist(turn) {
  const [request, answer, reply] = turn.words ?? [];
  const said = state.view === "corrected" ? reply : request;
  const below = turn.evidence?.join("; ") || answer || where(turn);
  return [said?.slice(0, GIST) || `Turn ${turn.number}`, small(below.slice(0, GIST))];
}

const WHEN = { title: "When", key: "when", width: "when", cell: (item) => [item.when.slice(0, 10), small(item.when.slice(11))] };
const PLACE = { title: "Project", key: "project", width: "place", cell: (item) => [item.project, small(item.agent)] };
const TURN_COLUMNS = [
  WHEN,
  PLACE,
  { title: "What was said", cell: gist },
  { title: "Forecast", note: base, key: "forecast", width: "odds", cell: (turn) => [meter(turn.forecast, "forecast")] },
  { title: "Reading", note: "of your reply", key: "reading", width: "odds", cell: (turn) => [meter(turn.reading, "reading")] },
  { title: "Likely kind", key: "kind", width: "kind", cell: (turn) => [turn.kind ?? "–"] },
];
const TRANSCRIPT_COLUMNS = [
  WHEN,
  PLACE,
  { title: "Timeline", cell: (transcript, row) => [timeline(transcript, null, (turn) => expand(row, turn))] },
  { title: "Turns", key: "count", width: "count", cell: (transcript) => [transcript.count] },
  { title: "Mean reading", key: "reading", width: "odds", cell: (transcript) => [meter(transcript.reading, "reading")] },
];
const FIRST_SORT = { unanswered: "forecast", corrected: "reading", all: "when", transcripts: "when" };
const tabs = [...document.querySelectorAll("nav button")];
const state = {};

function matching() {
  const wanted = FILTERS.map((name) => [name, byId(name).value]).filter(([, value]) => value);
  const query = byId("search").value.trim().toLowerCase();
  const searchable = (turn) =>
    (turn.searchable ??= [turn.project, where(turn), turn.evidence, turn.words].flat().join("\n").toLowerCase());
  const matches = (turn) =>
    wanted.every(([name, value]) => turn[name] === value) && (!query || searchable(turn).includes(query));
  if (state.view === "transcripts") return transcripts.filter((transcript) => transcript.turns.some(matches));
  return turns.filter((turn) => (state.view === "all" || turn.view === state.view) && matches(turn));
}

function inOrder(items) {
  const { key, direction } = state;
  const known = items.filter((item) => item[key] !== undefined);
  known.sort((a, b) => direction * ((a[key] > b[key]) - (a[key] < b[key])));
  return known.concat(items.filter((item) => item[key] === undefined));
}

function heading({ title, note, key, width }) {
  const sort = () => {
    update({ key, direction: key === state.key ? -state.direction : -1 });
    document.querySelector("[aria-sort] button").focus();
  };
  const label = key ? element("button", { onclick: sort }, title) : title;
  const cell = element("th", { className: width ?? "", scope: "col" }, label, note && small(note));
  if (key === state.key) cell.setAttribute("aria-sort", state.direction > 0 ? "ascending" : "descending");
  return cell;
}

function listRow(item, columns) {
  const row = element("tr", { className: "row", tabIndex: 0 });
  row.append(...columns.map((column) => element("td", {}, ...column.cell(item, row))));
  row.onclick = () => expand(row, row.getAttribute("aria-expanded") === "true" ? null : item.turns?.at(-1) ?? item);
  row.onkeydown = (event) => event.key === "Enter" && event.target === row && row.click();
  return row;
}

// Only the rows in view are built, which keeps the page quick with any history.
function update(change) {
  Object.assign(state, change);
  const columns = state.view === "transcripts" ? TRANSCRIPT_COLUMNS : TURN_COLUMNS;
  const items = inOrder(matching());
  const body = byId("list").tBodies[0];
  let shown = 0;
  byId("list").tHead.replaceChildren(element("tr", {}, ...columns.map(heading)));
  body.replaceChildren();
  byId("more").onclick = () => {
    body.append(...items.slice(shown, shown + PAGE).map((item) => listRow(item, columns)));
    shown = Math.min(shown + PAGE, items.length);
    byId("shown").textContent = `${shown.toLocaleString("en")} of ${items.length.toLocaleString("en")}`;
    byId("more").hidden = shown === items.length;
  };
  byId("more").onclick();
}

for (const name of FILTERS) {
  const values = [...new Set(turns.map((turn) => turn[name]))].filter(Boolean).sort((a, b) => a.localeCompare(b));
  byId(name).append(...values.map((value) => new Option(value, value)));
  byId(name).onchange = () => update();
}
byId("search").oninput = () => update();
for (const tab of tabs) {
  tab.onclick = () => {
    for (const other of tabs) other.setAttribute("aria-pressed", other === tab);
    byId("note").textContent = tab.dataset.note;
    update({ view: tab.dataset.view, key: FIRST_SORT[tab.dataset.view], direction: -1 });
  };
}
tabs.find((tab) => tab.dataset.view === "all" || turns.some((turn) => turn.view === tab.dataset.view)).click();
