// The lists of runs, turns and messages, and the rules.

const PAGE = 8;
const MORE = 25;
const RULES = 3;
const REPLIES_OF_A_RUN = 3;

const descending = (valueOf) => (a, b) => (valueOf(a) < valueOf(b)) - (valueOf(a) > valueOf(b));
const SORTS = {
  newest: { label: "Newest first", order: descending(({ turn }) => turn.when) },
  oldest: { label: "Oldest first", order: (a, b) => SORTS.newest.order(b, a) },
  longest: { label: "Longest first", order: descending(({ run }) => run.length) },
  reading: { label: "Clearest correction first", order: descending(({ turn, said }) => (said ?? turn).reading ?? -1) },
  forecast: { label: "Highest forecast first", order: descending(({ turn }) => turn.forecast) },
  urgent: { label: "Most urgent first", order: () => 0 },
};

// An item has the `turn` that it opens. `matches` is the set of turns that pass the filters.
const LISTS = {
  runs: {
    title: "Went wrong",
    empty: "No run of corrections",
    note: "These are the sessions in which you corrected the agent two or more times in a row.",
    sorts: ["longest", "newest", "oldest"],
    items: (matches) =>
      data.runs
        .map(turnsAt)
        .filter((run) => run.some((turn) => matches.has(turn)))
        .map((run) => ({ turn: run[0], run })),
    row: runRow,
  },
  look: {
    title: "Second look",
    empty: "No turn that is worth a second look",
    note: `You have not replied to these. A forecast is the chance that you would correct the turn; ${data.forecastBeside}.`,
    sorts: ["urgent", "forecast", "newest"],
    items: (matches) => asItems(turnsAt(data.secondLook).filter((turn) => matches.has(turn))),
    row: turnRow,
  },
  corrections: {
    title: "Corrections",
    empty: "No correction",
    note: "These replies read as corrections. The rate above also counts doubtful replies, in part.",
    sorts: ["newest", "oldest", "reading"],
    items: (matches) => asItems([...matches].filter((turn) => turn.corrected)),
    row: turnRow,
  },
  typed: {
    title: "Mid-turn",
    empty: "No message that you typed in mid-turn",
    note: "You typed these while the agent worked. They are not replies, so no rate includes them.",
    sorts: ["reading", "newest", "oldest"],
    items: (matches) => [...matches].flatMap((turn) => turn.typed.map((said) => ({ turn, said }))),
    row: typedRow,
  },
  all: {
    title: "All turns",
    empty: "No turn",
    note: "A turn that several transcripts repeat is listed once.",
    sorts: ["newest", "oldest", "reading", "forecast"],
    items: (matches) => asItems([...matches]),
    row: turnRow,
  },
};
const everyTurn = new Set(turns);
const listNames = Object.keys(LISTS).filter((name) => name === "look" || LISTS[name].items(everyTurn).length);

function asItems(some) {
  return some.map((turn) => ({ turn }));
}

function currentList(matches) {
  const first = listNames.find((name) => LISTS[name].items(everyTurn).length);
  const fallback = query() ? "all" : state.kind && data.canRead ? "corrections" : first;
  const name = listNames.includes(state.list) ? state.list : fallback;
  const list = LISTS[name];
  const sort = list.sorts.includes(state.sort) ? state.sort : list.sorts[0];
  return { name, list, sort, items: list.items(matches).sort(SORTS[sort].order) };
}

function saidLine(label, text, tone = "") {
  return text && plain(`p.said${tone && `.${tone}`}`, plain("span.who", label), plain("span.words", gist(text)));
}

const hasQuery = (text) => query() && normalised(text ?? "").includes(query());

function row(turn, badges, ...lines) {
  const about = plain("span.about", `${turn.repository} · ${turn.agent} · ${turn.when}`);
  const shown = lines.flat().filter(Boolean);
  const body = shown.length ? shown : plain("p.quiet", `Turn ${turn.number} of ${where(turn)}`);
  return link("a.open", { turn: turn.id }, { key: `turn ${turn.id}` }, plain("p.head", badges, about), body);
}

function turnRow({ turn }) {
  const showsForecast = !turn.replied || state.sort === "forecast";
  const typed = turn.typed.find(({ text }) => hasQuery(text));
  return row(
    turn,
    [statusBadge(turn), showsForecast && badge(`forecast ${turn.forecast.toFixed(2)}`, "forecast")],
    turn.reason && plain("p.reason", turn.reason),
    saidLine("You asked", turn.request),
    saidLine("You typed", typed?.text),
    (!turn.replied || hasQuery(turn.answer)) && saidLine("Agent", turn.answer, "quiet"),
    saidLine("You replied", turn.reply, turn.corrected ? "correction" : ""),
    turn.evidence?.filter(hasQuery).map((fact) => saidLine("Evidence", fact, "quiet")) ?? [],
  );
}

function typedRow({ turn, said }) {
  const status = said.corrected ? badge("correction", "corrected") : badge("mid-turn");
  const typed = saidLine("You typed", said.text, said.corrected ? "correction" : "");
  return row(turn, status, saidLine("You asked", turn.request), typed);
}

function runRow({ turn, run }) {
  const hidden = run.length - REPLIES_OF_A_RUN;
  const { resume } = run.at(-1).transcript;
  const opens = row(
    turn,
    badge(`${run.length} corrections in a row`, "corrected"),
    saidLine("You asked", turn.request),
    run.slice(0, REPLIES_OF_A_RUN).map(({ reply }, index) => saidLine(index ? "Then" : "You replied", reply, "correction")),
    hidden > 0 && turn.words && saidLine("", `and ${hidden} more`, "quiet"),
  );
  return [opens, resume && command(resume, "the command to resume this session")];
}

function emptyList(name, list, matches) {
  const message = isFiltered() ? `${list.empty} matches these filters.` : `${list.empty} was found.`;
  const caution = name === "look" && " That does not mean that the work is good.";
  const others = name !== "all" && matches.size > 0;
  return plain(
    "div.empty",
    plain("p", message, caution),
    others && link("a", { list: "all", sort: "" }, { key: "list all" }, `See ${counted(matches.size, "turn")}`),
    isFiltered() && link("a", NO_FILTERS, { key: "search" }, "Clear the filters"),
  );
}

function drawList(matches) {
  const { name, list, sort, items } = currentList(matches);
  const shown = Math.min(items.length, Math.max(PAGE, Number.parseInt(state.shown) || 0));
  const tab = (other) => {
    const count = plain("span.count", LISTS[other].items(matches).length.toLocaleString("en"));
    const attributes = { key: `list ${other}`, "aria-current": other === name, "data-list": other };
    return link("a", { list: other, sort: "", shown: "" }, attributes, LISTS[other].title, count);
  };
  fill("tabs", listNames.map(tab));
  fill("list-note", list.note);
  fill("sort", list.sorts.map((key) => new Option(SORTS[key].label, key, false, key === sort)));
  fill("list", items.slice(0, shown).map((item) => plain("li", list.row(item))));
  const next = items[shown] && `turn ${items[shown].turn.id}`;
  const more = next && link("a.more", { shown: String(shown + MORE) }, { "data-focus": next }, "Show more");
  const count = plain("span.quiet", `${shown.toLocaleString("en")} of ${items.length.toLocaleString("en")}`);
  fill("list-end", items.length ? [count, more] : emptyList(name, list, matches));
}

function drawRules(matches) {
  if (!data.rules.length) return;
  const rules = data.rules
    .map((rule) => ({ ...rule, said: turnsAt(rule.turns).filter((turn) => matches.has(turn)) }))
    .filter(({ said }) => said.length);
  const shown = expanded.has("rules") ? rules : rules.slice(0, RULES);
  const items = shown.map(({ text, notes, said }) => {
    const words = plain("q", marked(text));
    const dates = said.slice(0, 5).map((turn) => link("a", { turn: turn.id }, { key: `rule ${turn.id}` }, dayName(turn.day)));
    const about = [plain("p.quiet", withWholeDates(notes.join(" "))), plain("p.quiet.dates", "Open the turn of", dates)];
    return plain("li", plain("div", words, about), copyButton(`- ${text}`, words, "this rule"));
  });
  function showAll() {
    expanded.add("rules");
    draw();
    byId("rules").querySelectorAll("li")[RULES].querySelector("a").focus();
  }
  const more = element("button.more", { type: "button", onclick: showAll }, `Show all ${rules.length}`);
  byId("rules").parentNode.hidden = !rules.length; // this brings the results of a search into view
  fill("rules", plain("ul", items), shown.length < rules.length && more);
}
