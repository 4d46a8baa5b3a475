// One turn in its context.

function message(heading, text, tone, ...badges) {
  const words = text ? plain("p.text", marked(text)) : plain("p.quiet", "(no words)");
  return plain(`section.message.${tone}`, plain("h3", heading, badges), words);
}

function readingBadge({ reading, corrected }) {
  return typeof reading === "number" && badge(`reading ${reading.toFixed(2)}`, corrected ? "corrected" : "neutral");
}

function exchange(turn) {
  if (!turn.words) return plain("p.notice", "This page does not hold the words of this turn.");
  const byYou = (said) => (said.corrected ? "correction" : "you");
  return [
    message("You asked", turn.request, "you"),
    turn.typed.map((said) => message("While it worked, you typed", said.text, byYou(said), readingBadge(said))),
    message("The agent said", turn.answer, "agent", turn.interrupted && badge("you interrupted it")),
    turn.replied
      ? message("You replied", turn.reply, byYou(turn), readingBadge(turn))
      : plain("p.quiet", "You have not replied."),
  ];
}

function timeline(turn) {
  const others = turn.transcript.turns;
  const links = others.map((other) => {
    const outcome = other.corrected ? "corrected" : other.replied ? "replied" : "no reply";
    const title = `Turn ${other.number}, ${outcome}${other.request ? `: ${other.request.slice(0, 80)}` : ""}`;
    const attributes = { key: `step ${other.id}`, title, "aria-label": title, "aria-current": other === turn };
    return link(other.corrected ? "a.corrected" : "a", { turn: other.id }, attributes, String(other.number));
  });
  asOneTabStop(links, links[others.indexOf(turn)]);
  return element("nav.timeline", { "aria-label": "The turns of this session; the arrow keys move between them" }, links);
}

function stepLink(label, turn, key) {
  return turn ? link("a.step", { turn: turn.id }, { key }, label) : plain("span.step", label);
}

function facts(turn) {
  const { resume, show } = turn.transcript;
  const parts = {
    "Why look": turn.reason,
    Forecast: [turn.forecast.toFixed(2), plain("small", `This is the chance of a correction; ${data.forecastBeside}.`)],
    Reading: !turn.words && turn.reading?.toFixed(2),
    Ending: turn.ending && `The agent ${turn.ending}.`,
    Evidence: turn.evidence?.map((fact) => plain("p", marked(fact))),
    "Resume the session": resume && command(resume, "the command to resume this session"),
    "Read it in a terminal": show && command(show.replace("ID", turn.id.split("-")[0]), "the command to show this turn"),
    "File and line": plain("span.where", marked(where(turn))),
  };
  const given = Object.entries(parts).filter(([, value]) => value);
  return plain("dl", given.map(([name, value]) => [plain("dt", name), plain("dd", value)]));
}

function drawTurn(matches) {
  const turn = turnsById.get(state.turn);
  const back = link("a.back", { turn: "" }, { key: "back" }, "← Back to the list");
  if (!turn) return fill("turn", plain("p.pager", back), plain("p.notice", "This page has no turn with that id."));
  const { list, items } = currentList(matches);
  const listed = [...new Set(items.map((item) => item.turn))];
  const position = listed.indexOf(items.find((item) => item.turn === turn || item.run?.includes(turn))?.turn);
  const pager = position >= 0 && [
    plain("span.quiet", `${list.title}: ${(position + 1).toLocaleString("en")} of ${listed.length.toLocaleString("en")}`),
    stepLink("Previous", listed[position - 1], "previous"),
    stepLink("Next", listed[position + 1], "next"),
  ];
  const session = turn.transcript.turns;
  const at = session.indexOf(turn);
  const heading = element("h1", { id: "turn-title", tabindex: -1 }, `Turn ${turn.number} in ${turn.repository}`);
  const about = plain("p.head", statusBadge(turn), plain("span.about", `${turn.agent} · ${turn.model} · ${turn.when}`));
  const steps = [stepLink("← Earlier turn", session[at - 1], "earlier"), stepLink("Later turn →", session[at + 1], "later")];
  fill(
    "turn",
    plain("p.pager", back, pager),
    plain(
      "div.columns",
      plain("article.card", heading, about, timeline(turn), exchange(turn), plain("p.steps", steps)),
      plain("aside.card", facts(turn)),
    ),
  );
}
