// Opens the run that the page holds and, where live.py serves the page, keeps up with it.

/** Ask for the run about once a second until it ends or, if newer runs take its place, for good. Ask
 * less often if it is large or the server is away. */
async function keepUp(viewer) {
  const say = (words, tone) =>
    Object.assign(byId("live"), { hidden: false, textContent: words, className: `badge ${tone}` });
  let [tag, wait] = ["", 500];
  say("Live", "good");
  while (viewer.run.running || viewer.run.latest) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    const start = performance.now();
    const reply = await fetch("run.json", { headers: { "If-None-Match": tag } }).catch(() => null);
    const data = reply?.ok ? await reply.json().catch(() => null) : null;
    if (data) {
      tag = reply.headers.get("ETag");
      viewer.load(data);
    }
    const connected = data || reply?.status === 304;
    wait = connected ? Math.max(1000, 3 * (performance.now() - start)) : 3000;
    if (connected && !viewer.run.running) say("Ended; waiting for the next run", "");
    else say(connected ? "Live" : "Not connected", connected ? "good" : "bad");
  }
  say("Ended", "");
}

const viewer = new Viewer(JSON.parse(byId("run").textContent));
if (document.documentElement.dataset.live === "true") keepUp(viewer);
