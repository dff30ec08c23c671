// What differs between two nodes. A diff is a list of lines, each with its sign: "+", "-", " " or, for a gap, "@".

const MOST_PAIRS = 4e6; // of lines, beyond which two texts count as wholly different

function diffOf(before, after) {
  const [a, b] = [before, after].map((text) => text.trimEnd().split("\n"));
  if (a.length * b.length > MOST_PAIRS) return [...a.map((line) => `-${line}`), ...b.map((line) => `+${line}`)];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const lines = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) (lines.push(` ${a[i++]}`), j++);
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) lines.push(`-${a[i++]}`);
    else lines.push(`+${b[j++]}`);
  }
  const near = (at) => lines.slice(Math.max(0, at - 2), at + 3).some(isChange);
  return lines.flatMap((line, at) => (near(at) ? [line] : near(at - 1) && at ? ["@ …"] : []));
}

const isChange = (line) => /^[-+](?![-+]{2} )/.test(line);

/** The text by which a node is compared: a program or a diff if its answer is one, else its steps. */
const bodyOf = (node) => (node.answer?.includes("\n") ? node.answer : node.thought);

/** The node that this one is a variant of: the answer that it revises, or else the first answer beside it. */
function originOf(node) {
  if (!node.parent || node.answer == null || !node.thought.includes("\n")) return null;
  if (node.parent.answer != null) return node.parent;
  const first = node.answer.includes("\n") && node.parent.children.find((other) => other.answer != null);
  return first && first !== node ? first : null;
}

/** What is new in a node, if it is a variant of another. An edit of files is its own diff. */
function changeOf(node) {
  if (node.isEdit) return node.thought.split("\n");
  const origin = originOf(node);
  return origin && diffOf(bodyOf(origin), bodyOf(node));
}

function diffView(lines) {
  if (!lines.some(isChange)) return note("They do not differ.");
  const tone = (line) => (isChange(line) ? (line[0] === "+" ? ".added" : ".removed") : line[0] === " " ? "" : ".note");
  return element(
    "pre.text.diff",
    lines.map((line) => element(`span${tone(line)}`, `${line}\n`)),
  );
}
