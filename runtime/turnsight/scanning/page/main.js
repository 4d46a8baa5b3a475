// Draws the page from the URL. Every control only changes the URL, so Back, reload and bookmarks work.

const TYPING_PAUSE = 150;
const PERIODS = { "Last 7 days": 7, "Last 4 weeks": 28, "Last 12 weeks": 84 };
const CHOICES = {
  repository: ["All repositories", turns.map((turn) => turn.repository)],
  agent: ["All agents", turns.map((turn) => turn.agent)],
  model: ["All models", turns.map((turn) => turn.model)],
  kind: ["All kinds", data.kinds.map(({ name }) => name)],
};

function drawChoice(id, options, value) {
  fill(id, options.map(([label, key]) => new Option(label, key, false, key === value)));
  byId(id).classList.toggle("active", value !== options[0][1]);
  byId(id).hidden = options.length <= 2 && value === options[0][1];
}

function drawFilters(matches) {
  for (const [name, [all, values]] of Object.entries(CHOICES)) {
    const names = [...new Set([...values, state[name]])].filter(Boolean).sort((a, b) => a.localeCompare(b));
    drawChoice(name, [[all, ""], ...names.map((value) => [value, value])], state[name]);
  }
  // Periods count back from the newest turn, because the page may be opened much later.
  const recent = Object.entries(PERIODS).map(([label, days]) => [label, `${addDays(turns[0].day, 1 - days)}/`]);
  const periods = [["All time", "/"], ...recent];
  const period = `${state.from}/${state.to}`;
  if (!periods.some(([, key]) => key === period)) {
    periods.push([[state.from, state.to].map((day) => (day ? dayName(day) : "…")).join(" to "), period]);
  }
  drawChoice("period", periods, period);
  if (!typing) byId("search").value = state.q;

  const share = `${matches.size.toLocaleString("en")} of ${counted(turns.length, "turn")}`;
  const jump = element("button.jump", { type: "button", onclick: () => byId("lists").focus() }, "Go to the list");
  fill("matching", isFiltered() && (matches.size ? `${share} match.` : "No turn matches these filters."));
  fill("filter-links", isFiltered() && [matches.size > 0 && jump, link("a", NO_FILTERS, { key: "search" }, "Clear the filters")]);
}

function drawSummary(read) {
  const [rate, trend, ...rest] = summarySentences(read);
  fill("headline", rate.split(/(\d+%)/).map((part, index) => (index % 2 ? plain("strong", part) : part)));
  fill("direction", trend);
  fill("basis", rest.join(" "));
}

// These answers were worked out for the whole scan and for each repository, so other filters hide them.
function drawComparisons() {
  const answers = new Map(data.matched).get(state.repository) ?? [];
  const comparison = byId("comparison"); // of --compare, for the whole scan only
  if (comparison) comparison.hidden = Boolean(state.repository);
  const isNarrower = FILTERS.some((name) => name !== "repository" && state[name]);
  byId("help").hidden = isNarrower || (!answers.length && (comparison?.hidden ?? true));
  fill("matched", answers.map(([verdict, grounds]) => plain("p", plain("b", verdict), " ", plain("span.quiet", grounds))));
}

function draw() {
  const selected = selectedTurns();
  const matches = new Set(selected.filter((turn) => !state.kind || turn.kind === state.kind));
  byId("overview").hidden = Boolean(state.turn);
  byId("turn").hidden = !state.turn;
  if (state.turn) return drawTurn(matches);
  const read = withReading(selected);
  fill("turn");
  drawFilters(matches);
  drawSummary(read);
  drawTrend();
  drawRules(matches);
  drawList(matches);
  drawComparisons();
  drawBreakdowns(read);
}

const withKey = (key) => [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key && node.offsetParent);
let opener; // the key of the link that opened the turn, and where the overview was scrolled to

function follow(key = document.activeElement?.dataset.key) {
  const before = state;
  readState();
  if (state.turn && !before.turn) opener = { key, top: scrollY };
  draw();
  if (state.turn && state.turn !== before.turn) {
    scrollTo(0, 0);
    ((before.turn && withKey(key)) || byId("turn-title"))?.focus({ preventScroll: true });
  } else if (before.turn && !state.turn) {
    scrollTo(0, opener?.top ?? 0);
    (withKey(opener?.key) ?? withKey(`turn ${before.turn}`))?.focus({ preventScroll: Boolean(opener) });
  } else if (key) {
    withKey(key)?.focus({ preventScroll: true });
  }
}

function go(address, { replace = false, key } = {}) {
  if (address !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", address);
  follow(key);
}

let typing;
function search() {
  clearTimeout(typing);
  const q = byId("search").value;
  // One search is one step for Back, however many keys it took.
  if (q !== state.q) go(addressOf({ q, shown: "" }), { replace: Boolean(q && state.q) });
  typing = undefined;
}

byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_PAUSE);
};
byId("search").addEventListener("keydown", (event) => event.key === "Enter" && search());
for (const name of [...Object.keys(CHOICES), "sort"]) {
  byId(name).onchange = () => go(addressOf({ [name]: byId(name).value, shown: "" }));
}
byId("period").onchange = () => {
  const [from, to] = byId("period").value.split("/");
  go(addressOf({ from, to, shown: "" }));
};
document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(target.getAttribute("href"), { replace: "focus" in target.dataset, key: target.dataset.focus ?? target.dataset.key });
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && state.turn) go(addressOf({ turn: "" }));
});
addEventListener("popstate", () => follow());

if (withoutWords) {
  const share = withoutWords === turns.length ? "the turns" : counted(withoutWords, "turn");
  fill("search-note", `This page lacks the words of ${share}, so there the search covers only names, files and evidence.`);
  if (withoutWords === turns.length) byId("search").placeholder = "Search names, files and evidence";
}
readState();
draw();
