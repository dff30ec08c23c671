// Mouse and touch on the canvas: drag, pinch, scroll, tap and hover.

function listenForGestures(stage, { tap, hover }) {
  const { canvas } = stage;
  const pointers = new Map();
  let travelled = 0;
  const point = (event) => [event.offsetX, event.offsetY];
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, point(event));
    hover(null);
  });

  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), point(event)];
    if (!from) return hover(stage.hit(to), to);
    const other = [...pointers.values()].find((place) => place !== from);
    pointers.set(event.pointerId, to);
    travelled += distance(from, to);
    if (other) stage.zoomBy(distance(to, other) / (distance(from, other) || 1), other, false);
    else if (travelled > 4) stage.panBy(to[0] - from[0], to[1] - from[1]);
  });

  canvas.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled <= 4) tap(stage.hit(point(event)));
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => hover(null));

  const wheel = (event) => {
    // In a notebook, the wheel scrolls the notebook until the tree is clicked.
    if (window.top !== window && !document.hasFocus() && !event.ctrlKey) return;
    event.preventDefault();
    hover(null);
    const pixels = event.deltaMode ? 30 : 1;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) return stage.panBy(-event.deltaX * pixels, 0);
    const speed = event.ctrlKey ? 0.01 : 0.002; // a trackpad's pinch comes as a slow wheel with Ctrl
    stage.zoomBy(Math.exp(clamp(-event.deltaY * pixels * speed, -0.5, 0.5)), point(event), false);
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
