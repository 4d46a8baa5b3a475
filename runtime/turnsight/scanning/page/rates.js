// The rates of the turns that the filters select. This follows evaluation/rates.py and wording.py.

const Z = 1.96;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const withReading = (some) => some.filter((turn) => turn.rate !== undefined);

function readingOf(kind) {
  const index = data.kinds.findIndex(({ name }) => name === kind);
  return (turn) => (kind ? (turn.kindRates?.[index] ?? 0) : turn.rate);
}

// The mean reading of some turns, with what each conversation adds to it.
function rateOf(read, kind = state.kind) {
  const reading = readingOf(kind);
  const parts = new Map();
  for (const [conversation, its] of groupBy(read, (turn) => turn.conversation)) {
    parts.set(conversation, { count: its.length, total: sum(its.map(reading)) });
  }
  const total = sum(read.map(reading));
  return {
    replies: read.length,
    rate: total / read.length,
    parts,
    isEnough: parts.size >= data.minConversations,
    without(conversation) {
      const part = parts.get(conversation) ?? { count: 0, total: 0 };
      return (total - part.total) / (read.length - part.count);
    },
  };
}

function jackknife(estimates) {
  const mean = sum(estimates) / estimates.length;
  return Math.sqrt(((estimates.length - 1) * sum(estimates.map((value) => (value - mean) ** 2))) / estimates.length);
}

function student({ replies, parts }) {
  const freedom = Math.max(replies ** 2 / sum([...parts.values()].map(({ count }) => count ** 2)) - 1, 2);
  return Z + 2.372 / freedom + 2.823 / freedom ** 2 + 2.556 / freedom ** 3;
}

function basisSentence(measured) {
  const { rate, replies, parts } = measured;
  const size = `${counted(replies, "reply", "replies")} in ${counted(parts.size, "conversation")}`;
  const basis = `This is an estimate from ${size}`;
  if (!measured.isEnough || !(rate > 0 && rate < 1)) return `${basis}, which is too few to rely on.`;
  const error = jackknife([...parts.keys()].map(measured.without)) / (rate * (1 - rate));
  const margin = Math.hypot(student(measured) * error, Z * data.personError);
  const [low, high] = [margin, -margin].map((shift) => 1 / (1 + ((1 - rate) / rate) * Math.exp(shift)));
  return `${basis}; the true rate is likely between ${percent(low)} and ${percent(high)}.`;
}

function trendSentence(read) {
  const days = daysBetween(read.at(-1).day, read[0].day) + 1;
  const since = addDays(read[0].day, 1 - Math.min(data.recentDays, Math.ceil(days / 2)));
  const [before, after] = [false, true].map((late) => rateOf(read.filter((turn) => turn.day >= since === late)));
  if (!before.isEnough || !after.isEnough) return "There are too few conversations to show a trend.";
  const conversations = [...new Set([...before.parts.keys(), ...after.parts.keys()])];
  const error = jackknife(conversations.map((name) => after.without(name) - before.without(name)));
  const difference = after.rate - before.rate;
  const rates = `${percent(after.rate)} since ${dayName(since)} ${since.slice(0, 4)}, and ${percent(before.rate)} before.`;
  if (Math.abs(difference) <= Math.max(student(before), student(after)) * error) {
    return `There is no clear trend: ${rates}`;
  }
  return `That has ${difference < 0 ? "fallen" : "risen"}: ${rates}`;
}

function summarySentences(read) {
  if (!isFiltered() || !data.canRead) return data.summary;
  if (!read.length) return ["No reply matches these filters."];
  const measured = rateOf(read);
  const what = state.kind ? ` for “${state.kind}”` : "";
  const rate = `You correct your agent${what} in about ${percent(measured.rate)} of these replies.`;
  return [rate, trendSentence(read), basisSentence(measured)];
}
