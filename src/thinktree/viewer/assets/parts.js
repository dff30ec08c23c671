// The pieces that the panels are made of.

const section = (title, ...parts) => contents(parts).length > 0 && element("section", element("h3", title), parts);
const note = (...parts) => element("p.note", parts);

function button(selector, action, ...parts) {
  return Object.assign(element(`button.${selector}`, parts), { onclick: action });
}

/** Whether a text looks like a program or a grid, whose columns matter. */
const aligned = (text) => /\n[ \t]|```/.test(text) || /^(.{1,12}\n){2}/.test(text);
const opening = (text, length) =>
  text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…` : text;
const passage = (text, classes = "") => element(`${aligned(text) ? "pre" : "div"}.text${classes}`, text);

function chip(value) {
  if (value == null) return element("span.chip", "–");
  const made = element("span.chip", decimal(value));
  Object.assign(made.style, { background: colourOf(value), color: inkOn(value) });
  return made;
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return (
    known.length > 0 &&
    element(
      "dl",
      known.map(([name, value]) => [element("dt", name), element("dd", String(value))]),
    )
  );
}

/** A list that shows `size` items, and more on request. */
function paged(selector, items, render, size = 30) {
  const list = element(selector);
  const extend = (start, end) => {
    list.append(...items.slice(start, end).map((item) => element("li", render(item))));
    if (end >= items.length) return;
    const onward = () => {
      list.lastChild.remove();
      extend(end, end + 200);
    };
    list.append(element("li", button("link", onward, `Show more (${number(items.length - end)} left)`)));
  };
  extend(0, size);
  return items.length > 0 && list;
}

/** A node as a line that leads to it. */
function row(node, visit, words, ...under) {
  const text = element(
    `bdi${aligned(words) ? ".code" : ""}`,
    opening(words, 400).replace(/\n{2,}/g, "\n") || "(empty)",
  );
  return button("row", () => visit(node), chip(node.value), element("span", text, under));
}

function checkInWords({ passed, value }) {
  if (passed === null) return `A rule graded it ${decimal(value)}`;
  return passed ? "Passed the check" : `Failed the check${value > 0 ? `, with ${decimal(value)}` : ""}`;
}

/** One line of a check's feedback. A command says last how it ended, and a rule says that first. */
const gist = ({ check, isEdit }) => (isEdit ? check.feedback.split("\n").at(-1) : firstLine(check.feedback));
