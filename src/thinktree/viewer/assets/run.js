// A run, as page.py packs it, and how it stood at any moment. A moment is a count of events.

const FATES = {
  kept: "Good enough to build on.",
  pruned: "Dropped, because it fell short or others were better.",
  illegal: "Broke the task's rules.",
  merged: "Reached the same state as another node, which stands for both.",
  answer: "Ends in an answer.",
  open: "The search had not decided on it.",
};

class Run {
  constructor(data) {
    Object.assign(this, data);
    if (!this.nodes.length) this.nodes = [{ id: 0, depth: 0, thought: this.problem, fate: "open" }];
    this.root = this.nodes[0];
    this.running = this.stopped === "running";
    this.end = Math.max(1, this.events.length);
    this.link();
    this.date();
    this.path = this.best == null ? [] : lineage(this.nodes[this.best]);
    for (const node of this.path) node.winning = true;
    this.calls = this.calls.map(callOf);
    this.spent = [{ tokens: 0, usd: 0 }]; // by the number of calls made
    for (const call of this.calls) {
      const { tokens, usd } = this.spent.at(-1);
      this.spent.push({ tokens: tokens + call.prompt_tokens + call.completion_tokens, usd: usd + (call.usd ?? 0) });
    }
  }

  link() {
    const winner = this.nodes[this.best] ?? {};
    for (const node of this.nodes) {
      node.parent = this.nodes[node.parent] ?? null;
      node.parent?.children.push(node);
      node.children = [];
      node.others = (node.other_parents ?? []).map((id) => this.nodes[id]); // further answers that it was written from
      node.thought ??= "";
      node.calls ??= [];
      node.isEdit = this.settings.task === "edit" && node.answer != null;
      node.vote ??= node.answer; // equal answers count as one, however each is worded
      node.kind = kindOf(node);
      node.visits ??= 0;
      node.value = (node.check ?? node.score)?.value ?? null;
      node.spread = node.check ? 0 : Math.sqrt(Math.max(0, node.score?.variance ?? 0));
      node.below = 0;
      node.winning = false;
      node.agrees = node.answer != null && node.vote === (this.answer != null && winner.vote ? winner.vote : this.answer); // it, or a node below it, has the run's answer
      node.fruitful = node.answer != null && node.check?.passed !== false; // it, or a node below it, has a live answer
    }
    for (const node of this.nodes.toReversed()) {
      this.depth = Math.max(this.depth ?? 0, node.depth);
      if (!node.parent) continue;
      node.parent.below += node.below + 1;
      node.parent.agrees ||= node.agrees;
      node.parent.fruitful ||= node.fruitful;
    }
  }

  /** Note the moments at which each node was added, first judged, first kept and last decided on. */
  date() {
    this.events.forEach(([kind, id], index) => {
      const node = this.nodes[id];
      if (kind === "add") node.added = index + 1;
      if (kind === "judge") node.judged ??= index + 1;
      if ((kind === "judge" && node.check) || (kind === "expand" && node.fate === "kept")) node.decided ??= index + 1;
      if (kind === "keep" || kind === "expand") node.kept ??= index + 1;
      if (kind === "keep" || kind === "prune") node.decided = index + 1;
    });
  }

  /** With no answer, whether the attempt that is shown did better than another, and so can be called the closest. */
  get hasClosest() {
    const best = this.path.at(-1);
    return this.nodes.some((node) => node.answer != null && node.value !== null && node.value < best?.value);
  }

  /** The moment that a replay shows after this one: `stride` events on, but never past a backtrack. */
  after(moment, stride) {
    const ahead = this.events.slice(moment, moment + stride).findIndex(([kind]) => kind === "backtrack");
    return moment + (ahead < 0 ? stride : ahead + 1);
  }

  /** The event that led to a moment. There is none at the end, where the page shows the outcome. */
  eventAt(moment) {
    if (moment >= this.end) return null;
    const [kind, id, calls] = this.events[moment - 1];
    const deadEnd = kind === "backtrack" && this.events.slice(0, moment).findLast(([earlier]) => earlier === "expand");
    return { kind, node: this.nodes[id], from: deadEnd && this.nodes[deadEnd[1]], calls };
  }

  search(query) {
    const words = query.trim().toLowerCase();
    const holds = (text) => text?.toLowerCase().includes(words);
    const found = (node) =>
      [node.thought, node.shown, node.answer, node.fate, node.why, node.check?.feedback, node.score?.feedback].some(
        holds,
      );
    if (/^#\d+$/.test(words)) return this.nodes.filter((node) => `#${node.id}` === words); // as fates name nodes
    return words ? this.nodes.filter(found) : [];
  }

  /** A call's messages and samples. */
  async transcript(index) {
    this.unzipped ??= unzip(this.transcripts);
    return (await this.unzipped)[index];
  }
}

function callOf([role, temperature, prompt_tokens, completion_tokens, usd, seconds]) {
  return { role, temperature, prompt_tokens, completion_tokens, usd, seconds };
}

/** How a node came about, where that is more than one reply to one parent. */
function kindOf({ thought, author = "", others }) {
  if (author.startsWith("escalated")) return "second model";
  if (author.startsWith("token ")) return "token branch";
  if (/^[\w.-]+\(\{.*\}\)\n→/.test(thought)) return "tool call";
  return others.length ? `from ${others.length + 1} parents` : author === "program" && author;
}

function unzip(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function lineage(node) {
  const nodes = [];
  for (; node; node = node.parent) nodes.push(node);
  return nodes.reverse();
}

const existsAt = (node, moment) => !(node.added > moment);
const valueAt = (node, moment) => (node.judged > moment ? null : node.value);
const fateAt = (node, moment) => (node.decided > moment ? (node.kept <= moment ? "kept" : "open") : node.fate);
const fateInWords = (node) => (node.why ? `${node.fate}: ${node.why}` : node.fate);

/** The nodes that say most about the outcome first: the winner and those that agree with it, then by visits, value and size. */
function ranked(nodes) {
  const worth = (node) => (node.fate === "illegal" || node.fate === "merged" ? -1 : (node.value ?? 0.5));
  return nodes.toSorted(
    (a, b) =>
      b.winning - a.winning || b.agrees - a.agrees || b.visits - a.visits || worth(b) - worth(a) || b.below - a.below,
  );
}
