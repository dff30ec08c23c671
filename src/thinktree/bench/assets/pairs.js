"use strict";
const $ = (id) => document.getElementById(id);
const { key, pairs } = JSON.parse($("data").textContent);
let picks = []; // for each pair so far: 0 left, 1 right, null the same
let revealed = false;
try {
  picks = JSON.parse(localStorage.getItem(key)) ?? [];
} catch {} // a browser may keep no storage for files

function change(action) {
  action();
  try {
    localStorage.setItem(key, JSON.stringify(picks));
  } catch {}
  draw();
}

function pick(side) {
  // Picks made with the tally in view would show which method wrote what.
  if (picks.length < pairs.length && !revealed) change(() => picks.push(side));
}

function wilson(wins, n) {
  const z = 1.959964, p = wins / n, reach = z * Math.sqrt((p * (1 - p)) / n + (z * z) / (4 * n * n));
  const [low, high] = [-reach, reach].map((by) => (p + (z * z) / (2 * n) + by) / (1 + (z * z) / n));
  return `${Math.round(100 * p)}% (${Math.round(100 * low)} to ${Math.round(100 * high)})`;
}

function tally() {
  const rows = new Map();
  picks.forEach((side, at) => {
    const arms = pairs[at].sides.map((each) => each.arm);
    const [a, b] = [...arms].sort();
    const name = `${a} against ${b}`;
    if (!rows.has(name)) rows.set(name, [0, 0, 0]);
    rows.get(name)[side === null ? 2 : arms[side] === a ? 0 : 1] += 1;
  });
  return [...rows].map(([name, [a, b, same]]) => [name, a, b, same, a + b ? wilson(a, a + b) : ""]);
}

function draw() {
  const pair = pairs[picks.length], judging = Boolean(pair) && !revealed;
  $("count").textContent = pair
    ? `Pair ${picks.length + 1} of ${pairs.length}. The methods are hidden, and the sides are shuffled.`
    : `All ${pairs.length} pairs are judged.`;
  $("pair").hidden = $("pick-same").hidden = !judging;
  $("tally").hidden = judging;
  $("reveal").hidden = !pair;
  $("reveal").textContent = revealed ? "Go on judging" : "Show the tally";
  $("undo").disabled = $("save").disabled = !picks.length;
  if (pair) {
    $("problem").textContent = `The paragraphs must end with: ${pair.problem}`;
    [$("left").textContent, $("right").textContent] = pair.sides.map((side) => side.passage);
  }
  $("rows").replaceChildren();
  for (const cells of judging ? [] : tally()) {
    const row = $("rows").insertRow();
    for (const cell of cells) row.insertCell().textContent = cell;
  }
}

function save() {
  const rows = picks.map((side, at) => {
    const { row, seed, sides } = pairs[at];
    return { row, seed, left: sides[0].arm, right: sides[1].arm, better: side === null ? null : sides[side].arm };
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify({ format: 1, picks: rows }, null, 2)]));
  link.download = "picks.json";
  link.click();
}

for (const [id, side] of [["pick-left", 0], ["pick-right", 1], ["pick-same", null]])
  $(id).onclick = (event) => event.detail <= 1 && pick(side); // a second click would fall on a pair not yet seen
$("undo").onclick = () => change(() => picks.pop());
$("reveal").onclick = () => change(() => (revealed = !revealed));
$("save").onclick = save;
addEventListener("keydown", (event) => {
  const side = { ArrowLeft: 0, ArrowRight: 1, "=": null }[event.key];
  if (side !== undefined && !event.repeat && !event.altKey && !event.metaKey && !event.ctrlKey) pick(side);
});
draw();
