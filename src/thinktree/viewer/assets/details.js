// The panel of one node: its thought, its fate, every verdict, and the calls that wrote and judged it.

const ROLES = { propose: "Proposing", attempt: "Attempting", judge: "Judging", prepare: "Preparing" };

/** `pinned` is the node that the reader compares others with, and `pin` chooses it. */
function details(run, node, visit, pinned, pin) {
  const origin = originOf(node);
  const twin = run.nodes[node.merged_into];
  const fateOf = (other) => element("span.note", clip(fateInWords(other), 120));
  return [
    button("link", () => visit(null), run.answer == null ? "← The outcome" : "← Why the answer won"),
    element(
      "h2",
      node.parent ? `Step ${node.depth}${node.attempt ? ", a whole reply" : ""}` : "The problem",
      element("span.note", ` · #${node.id}`),
    ),
    node.parent && button("link.pin", () => pin(pinned ? null : node), pinned ? `Stop comparing with #${pinned.id}` : "Compare with another node"),
    pinned === node && note("Now choose the other node."),
    pinned && pinned !== node && section(`From #${pinned.id} to #${node.id}`, diffView(diffOf(bodyOf(pinned), bodyOf(node)))),
    (node.isEdit || origin) &&
      section(
        origin && origin !== node.parent && !node.isEdit ? `Against #${origin.id}` : "What changed from its parent",
        element("div.beside", diffView(changeOf(node)), node.check?.feedback && element("pre.text", node.check.feedback)),
      ),
    node.kind === "tool call"
      ? toolCalls(node.thought)
      : !node.isEdit && passage(node.thought || "(empty)", node.winning ? ".lead.winning" : ".lead"),
    node.author && note(authorship(node)),
    node.repair && note(`Repaired: ${node.repair}`),
    node.parent &&
      section(
        "Fate",
        element("p.fate", element("b", node.fate), node.why && `: ${node.why}`),
        note(node.winning ? `On the ${run.answer != null ? "winning" : run.hasClosest ? "closest" : "shown"} path.` : FATES[node.fate]),
        twin && row(twin, visit, twin.thought, fateOf(twin)),
      ),
    node.others.length > 0 &&
      section(
        "Written from",
        paged("ol.parents", [node.parent, ...node.others], (parent) => row(parent, visit, parent.thought)),
      ),
    node.shown && node.shown !== node.thought && section(node.parent ? "State" : "At the start", passage(node.shown)),
    node.answer != null &&
      !node.thought.includes(`\n${node.answer}`) &&
      node.answer !== node.thought &&
      (node.isEdit ? node.depth > 1 && section("All changes from the start", diffView(node.answer.split("\n"))) : section("Answer", passage(node.answer))),
    section("Verdicts", verdicts(run, node, !(node.isEdit || origin))),
    section("Numbers", numbers(run, node)),
    section(
      "Prompts and replies",
      paged("ol.calls", callsOf(run, node), (index) => call(run, index)),
    ),
    node.depth > 1 &&
      section(
        "Path",
        paged("ol.path", lineage(node).slice(1), (step) => row(step, visit, step.thought)),
      ),
    section(
      "Next steps",
      paged("ol", ranked(node.children), (child) => row(child, visit, child.thought, fateOf(child)), 8),
    ),
  ];
}

function authorship({ kind, author }) {
  if (kind === "token branch") return `It follows its parent's reply up to ${author}.`;
  return kind === "second model" ? `The first model was in doubt, so this was ${author}.` : `Written by: ${author}.`;
}

/** Each call, and under it what the tool returned. */
function toolCalls(thought) {
  return thought.match(/Answer: [^]*|.+(\n→ .*)*/g).map((step) => {
    const [call, ...result] = step.split("\n→ ");
    if (!result.length) return passage(step, ".lead");
    return section("Tool call", element("pre.text", call), note("It returned:"), element("pre.text", result.join("\n")));
  });
}

/** A consensus value is of its moment, and later answers may have changed the count. */
function agreeing(run, node) {
  const answers = run.nodes.filter((other) => other.answer != null);
  if (node.answer == null) return note("The mean share of the answers that its completions gave, when it was judged.");
  const same = answers.filter((other) => other.vote === node.vote).length;
  return note(`Its share of the answers when it was judged. In the end, ${same} of ${answers.length} are this one.`);
}

function verdicts(run, node, withFeedback) {
  const { check, score, parent, metric } = node;
  const tone = { true: ".good", false: ".bad" }[check?.passed] ?? "";
  const spread = Math.sqrt(Math.max(0, score?.variance ?? 0));
  return [
    check && element("p", chip(check.value), " ", element(`b${tone}`, metric != null ? `Score ${figure(metric)}` : checkInWords(check))),
    check && metric != null && note("The value beside it is its rank among all the scores."),
    withFeedback && check?.feedback && passage(check.feedback),
    score &&
      element(
        "p",
        chip(score.value),
        " from the judge",
        spread >= 0.005 && `, ± ${decimal(spread)}`,
        score.hopeless && ": hopeless",
      ),
    score && run.settings.judge === "consensus" && !score.feedback && agreeing(run, node),
    score?.samples?.length > 1 &&
      element("p.chips", element("span.note", `${count(score.samples.length, "judgment")}:`), score.samples.map(chip)),
    score?.feedback && passage(score.feedback),
    parent && !check && !score && note("It was not judged."),
  ];
}

/** A node's own calls. The root also takes those that belong to no node, so that every call can be read. */
function callsOf(run, node) {
  if (node.parent) return node.calls;
  const claimed = new Set(run.nodes.flatMap((other) => other.calls));
  return [...run.calls.keys()].filter((index) => !claimed.has(index) || node.calls.includes(index));
}

function numbers(run, node) {
  const sum = (name) => node.calls.reduce((total, index) => total + (run.calls[index][name] ?? 0), 0);
  const tokens = `${number(sum("prompt_tokens"))} in, ${number(sum("completion_tokens"))} out`;
  return facts([
    ["visits", node.visits > 0 && number(node.visits)],
    ["proposer's confidence", node.confidence != null && decimal(node.confidence)],
    [
      "tokens",
      node.calls.length > 0 && `${tokens}, in ${count(node.calls.length, "call")} (which other nodes may share)`,
    ],
    ["cost", sum("usd") > 0 && dollars(sum("usd"))],
    ["nodes below", node.below > 0 && number(node.below)],
  ]);
}

function call(run, index) {
  const { role, temperature, prompt_tokens, completion_tokens, usd, seconds } = run.calls[index];
  const cost = dotted(
    `${number(prompt_tokens)} + ${count(completion_tokens, "token")}`,
    usd > 0 && dollars(usd),
    duration(seconds),
  );
  const made = element(
    "details",
    element("summary", element("b", ROLES[role] ?? role), " ", element("span.note", cost)),
  );
  made.dataset.call = index;
  const open = async () => {
    const [messages, samples] = await run.transcript(index);
    const turns = messages.map((message) => [note(message.role), element("pre.text", message.content)]);
    const earlier = turns.splice(
      0,
      Math.max(
        0,
        messages.findLastIndex((message) => message.role === "user"),
      ),
    );
    made.append(
      ...contents([
        earlier.length > 0 &&
          element("details", element("summary.note", count(earlier.length, "earlier message")), earlier),
        turns,
        samples.map((sample, i) => [
          note(
            dotted(
              `reply ${i + 1} of ${samples.length}`,
              `temperature ${temperature}`,
              sample.cut && "cut at the token limit",
            ),
          ),
          sample.text && element("pre.text.reply", sample.text),
          sample.logprobs && facts(Object.entries(sample.logprobs).map(odds)),
        ]),
      ]),
    );
  };
  made.addEventListener("toggle", open, { once: true });
  return made;
}

const odds = ([label, logprob]) => [label, `${(100 * Math.exp(logprob ?? -Infinity)).toPrecision(3)}%`];

/** What the pointer is over. */
function tip(node) {
  return [
    passage(opening(node.thought, 400)),
    node.shown?.includes("\n") && node.shown.length < 200 && passage(node.shown),
    node.parent && note(node.value !== null && [chip(node.value), " "], clip(fateInWords(node), 200)),
  ];
}
