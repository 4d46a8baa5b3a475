// The parts that every view is made of. Text from transcripts enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (name.startsWith("--")) node.style.setProperty(name, `${100 * value}%`);
    else if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const plain = (selector, ...children) => element(selector, {}, ...children);
const fill = (id, ...children) => byId(id).replaceChildren(...children.flat(Infinity).filter(Boolean));
const badge = (text, tone = "neutral") => plain(`span.badge.${tone}`, text);

// A link to another state. After the page is drawn again, the link with the same `key` gets the focus.
function link(selector, change, attributes, ...children) {
  const { key, ...others } = attributes;
  return element(selector, { href: addressOf(change), "data-key": key, ...others }, ...children);
}

function withWholeDates(text) {
  return text.split(/(\d{4}-\d\d-\d\d)/).map((part, index) => (index % 2 ? plain("time", part) : part));
}

function marked(text) {
  const words = query();
  if (!words) return text;
  const pattern = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replaceAll(" ", "\\s+");
  return text.split(new RegExp(`(${pattern})`, "iu")).map((part, index) => (index % 2 ? plain("mark", part) : part));
}

// The start of a text on one line, or the part around what was searched for.
function gist(text, length = 220) {
  const line = text.replace(/\s+/g, " ");
  const found = query() ? line.toLowerCase().indexOf(query()) : -1;
  const start = found > 60 ? found - 30 : 0;
  const part = Array.from(line.slice(start, start + 2 * length)).slice(0, length).join("");
  return marked(`${start ? "…" : ""}${part}${start + part.length < line.length ? "…" : ""}`);
}

// Tab stops once in a row of links, and the arrow keys move within it.
function asOneTabStop(links, current) {
  links.forEach((node, index) => {
    node.tabIndex = node === (current ?? links.at(-1)) ? 0 : -1;
    node.onkeydown = (event) => {
      const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: links.length - 1 }[event.key];
      if (!links[target] || event.altKey || event.metaKey) return;
      event.preventDefault();
      node.tabIndex = -1;
      links[target].tabIndex = 0;
      links[target].focus();
    };
  });
  return links;
}

function copyButton(text, source, label) {
  async function copy({ currentTarget: button }) {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source); // the browser refused, so the person copies by hand
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  }
  return element("button.copy", { type: "button", "aria-label": `Copy ${label}`, onclick: copy }, "Copy");
}

function command(text, label) {
  const code = plain("code", text);
  return plain("div.command", code, copyButton(text, code, label));
}

function statusBadge(turn) {
  if (turn.corrected) return badge(turn.kind ? `corrected: ${turn.kind}` : "corrected", "corrected");
  if (!turn.replied) return badge("no reply");
  return badge(turn.reading === undefined ? "replied" : "not corrected");
}
