// Words and elements. A run's text only ever becomes text nodes, with control and direction characters spelled out.

const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

function printable(text) {
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(UNSAFE, (sign) => {
      const code = sign.charCodeAt(0).toString(16);
      return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
    });
}

/** One line of at most `length` characters. */
function clip(text, length) {
  const line = text
    .slice(0, length * 8)
    .trim()
    .replace(/\s+/g, (gap) => (gap.includes("\n") ? " ↵ " : " "));
  return line.length <= length ? line : `${line.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** Lists are flattened and empty parts dropped, so that a part can be written `condition && part`. */
const contents = (parts) =>
  parts
    .flat(Infinity)
    .filter(Boolean)
    .map((part) => (part instanceof Node ? part : printable(part)));

/** `element("p.note", ...)` is a paragraph of the class "note". */
function element(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  made.append(...contents(parts));
  return made;
}

const byId = (id) => document.getElementById(id);
const fill = (id, ...parts) => byId(id).replaceChildren(...contents(parts));
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const NUMBERS = new Intl.NumberFormat("en");
const number = (value) => NUMBERS.format(value);
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const decimal = (value) => value.toFixed(2);
const figure = (value) => String(Number(value.toPrecision(6)));
const dollars = (usd) => `$${usd >= 1 ? usd.toFixed(2) : usd.toPrecision(2)}`;
const duration = (seconds) => (seconds < 120 ? `${seconds.toFixed(1)} s` : `${(seconds / 60).toFixed(1)} min`);
const firstLine = (text) => text.split("\n", 1)[0];
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
