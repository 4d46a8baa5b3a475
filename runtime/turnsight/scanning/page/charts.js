// The chart over time and the breakdowns. Each bar is a link that filters the page.

const FEW_REPLIES = 20;
const BREAKDOWN_ROWS = 6;

// The chart takes the finest of these that has room for the history.
const UNITS = [
  { name: "day", maxDays: 21, start: (day) => day, step: 1, label: dayName },
  {
    name: "week",
    maxDays: 280,
    start: (day) => addDays(day, -((new Date(day).getUTCDay() + 6) % 7)),
    step: 7,
    label: dayName,
  },
  {
    name: "month",
    maxDays: 1500,
    start: (day) => `${day.slice(0, 7)}-01`,
    step: 31,
    label: (day) => `${monthName(day)} ${day.slice(0, 4)}`,
  },
  { name: "year", maxDays: Infinity, start: (day) => `${day.slice(0, 4)}-01-01`, step: 366, label: (day) => day.slice(0, 4) },
];

function periodsOf(read, unit) {
  const groups = groupBy(read, (turn) => unit.start(turn.day));
  const periods = [];
  for (let from = unit.start(read.at(-1).day); from <= read[0].day; ) {
    const next = unit.start(addDays(from, unit.step));
    periods.push({ from, to: addDays(next, -1), ...rateOf(groups.get(from) ?? []) });
    from = next;
  }
  return periods;
}

function drawTrend() {
  // The bars outside a chosen period stay, dimmed, so that another can be chosen.
  const read = withReading(selectedTurns({}));
  byId("trend").hidden = !read.length;
  if (!read.length) return fill("chart");
  const unit = UNITS.find(({ maxDays }) => daysBetween(read.at(-1).day, read[0].day) < maxDays);
  const periods = periodsOf(read, unit);
  const used = periods.filter(({ replies }) => replies);
  // One bad day with two replies should not flatten the rest, so such a bar is cut off and labelled.
  const solid = used.filter(({ replies }) => replies >= FEW_REPLIES);
  const overall = rateOf(read).rate;
  const highest = Math.max(overall, ...(solid.length > 2 ? solid : used).map(({ rate }) => rate));
  const top = Math.min(1, Math.ceil(Math.max(0.01, 1.1 * highest) / 0.05) * 0.05);
  const every = Math.ceil(periods.length / 5);

  const columns = periods.map((period, index) => {
    const { from, to, replies, rate } = period;
    const label = index % every === 0 && plain("span.date", unit.label(from));
    const divide = from <= data.compare && data.compare <= to && compareMark(period);
    if (!replies) return plain("span.column", divide, label);
    const chosen = state.from === from && state.to === to;
    const inside = (!state.from || to >= state.from) && (!state.to || from <= state.to);
    const title = `The ${unit.name} of ${from}: ${percent(rate)} of ${counted(replies, "reply", "replies")}`;
    const bar = element(replies < FEW_REPLIES ? "span.bar.few" : "span.bar", { "--share": Math.min(rate / top, 1) });
    bar.append(plain(rate > top ? "span.value.beyond" : "span.value", percent(rate)));
    const change = { from: chosen ? "" : from, to: chosen ? "" : to, shown: "" };
    const attributes = { key: `period ${from}`, title, "aria-label": title, "aria-current": chosen };
    return link(inside ? "a.column" : "a.column.outside", change, attributes, bar, divide, label);
  });
  const links = columns.filter((column) => column.href);
  asOneTabStop(links, links.find((column) => column.hasAttribute("aria-current")));
  byId("chart").classList.toggle("crowded", periods.length > 9);
  byId("chart").classList.toggle("dense", periods.length > 22);
  const level = (name, rate) => element(`span.${name}`, { "--share": rate / top }, plain("span", percent(rate)));
  fill("chart", overall < 0.85 * top && level("level", top), level("level.average", overall), columns);
  fill("trend-title", `${state.kind ? `“${state.kind}”` : "Corrections"} by ${unit.name}`);
  const pale = used.length > solid.length ? ` Pale bars have fewer than ${FEW_REPLIES} replies.` : "";
  fill("trend-note", `The dashed line is the average.${pale} Choose a bar to see that ${unit.name}.`);
}

function compareMark({ from, to }) {
  const share = daysBetween(from, data.compare) / (daysBetween(from, to) + 1);
  return element("span.divide", { "--share": share }, plain("span", dayName(data.compare)));
}

const expanded = new Set();

function breakdown(title, filter, rows) {
  if (!rows.length) return undefined;
  const top = Math.max(0.01, ...rows.map(({ rate }) => rate));
  const shown = expanded.has(filter) || rows.length <= BREAKDOWN_ROWS + 1 ? rows : rows.slice(0, BREAKDOWN_ROWS);
  const links = shown.map(({ name, note, rate, replies }) => {
    const chosen = state[filter] === name;
    return link(
      "a.share",
      { [filter]: chosen ? "" : name, shown: "" },
      { key: `${filter} ${name}`, "aria-current": chosen },
      plain("span.name", name),
      plain("span.track", element(replies < FEW_REPLIES ? "span.few" : "span", { "--share": rate / top })),
      plain("span.figure", rate > 0 && rate < 0.005 ? "<1%" : percent(rate)),
      plain("small", note),
    );
  });
  function showAll() {
    expanded.add(filter);
    draw();
    byId(`by-${filter}`).querySelectorAll("a")[shown.length].focus();
  }
  const more = shown !== rows && element("button.more", { type: "button", onclick: showAll }, `Show all ${rows.length}`);
  return element("section.card", { id: `by-${filter}` }, plain("h2", title), links, more);
}

function drawBreakdowns(read) {
  const rowsBy = (filter) =>
    [...groupBy(read, (turn) => turn[filter])]
      .map(([name, its]) => ({ name, note: counted(its.length, "reply", "replies"), ...rateOf(its) }))
      .sort((a, b) => b.replies - a.replies);
  const kinds = (read.length ? data.kinds : [])
    .map(({ name, meaning }) => ({ name, note: meaning, ...rateOf(read, name) }))
    .sort((a, b) => b.rate - a.rate);
  fill(
    "breakdowns",
    breakdown("What do you correct?", "kind", kinds),
    breakdown("By repository", "repository", rowsBy("repository")),
    breakdown("By model", "model", rowsBy("model")),
    breakdown("By agent", "agent", rowsBy("agent")),
  );
}
