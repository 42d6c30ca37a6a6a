const report = JSON.parse(byId("data").textContent);
const axis = new TimeAxis();
const timeline = new Timeline(axis);
const concurrency = new Concurrency(axis);
const sweep = new Sweep(report, choose);
const collator = new Intl.Collator("en", { numeric: true });
const ORDERS = {
  start: (a, b) => a.start - b.start || a.end - b.end,
  seconds: (a, b) => b.seconds - a.seconds,
  queued: (a, b) => b.queued - a.queued,
  address: (a, b) => collator.compare(a.address, b.address),
};
// With more steps than this, the page opens on the overview.
const MOST_ROWS_TO_SCROLL = 150;
let chosen, steps;
let framePending = false;

function decodeStep([name, ready, running, retries, critical, failed]) {
  const [address, action, provider] = report.names[name];
  const gaps = running.map(([start], index) => [index ? running[index - 1][1] : ready, start]);
  const total = (spans) => spans.reduce((sum, [start, end]) => sum + end - start, 0);
  return {
    address, action, provider, ready, running, gaps, retries, critical, failed,
    start: running.at(-1)[0], // earlier spans are failed attempts, or came before a wait for a rate limit
    end: running.at(-1)[1],
    seconds: total(running),
    queued: total(gaps),
    searchable: `${address} ${action} ${failed ? "failed" : ""}`.toLowerCase(),
  };
}

function verdict(run) {
  if (!run.seconds) return "No step took any time.";
  const path = run.critical_path_seconds / run.seconds;
  if (path >= 0.9) return `The critical path is ${percent(path)} of the time, so more slots would gain little.`;
  if (run.slot_use >= 0.8) {
    return `The slots were the bottleneck: the critical path alone takes ${duration(run.critical_path_seconds)}.`;
  }
  return "Neither the slots nor the critical path alone explains the time: look at what was queued, and when.";
}

function showFigures(run) {
  const figures = [
    ["Parallelism", count(run.parallelism)],
    ["Time", duration(run.seconds)],
    ["Lower bound", duration(run.lower_bound_seconds)],
    ["Critical path", duration(run.critical_path_seconds)],
    ["Slot use", percent(run.slot_use)],
    ["Queue p50 / p99", `${duration(run.queue_seconds.p50)} / ${duration(run.queue_seconds.p99)}`],
    ["Retries", count(run.retries)],
    ["Failures", count(run.failures)],
    ...(run.skipped ? [["Skipped", count(run.skipped)]] : []),
  ];
  const tiles = figures.map(([name, value]) => element("div", element("dt", name), element("dd", value)));
  byId("figures").replaceChildren(...tiles);
  byId("verdict").textContent = verdict(run);
}

function choose(run) {
  chosen = run;
  steps = run.rows.map(decodeStep);
  axis.reset(run.seconds);
  showFigures(run);
  select();
}

function select() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const onlyCritical = byId("critical").checked;
  const shown = steps
    .filter((step) => (step.critical || !onlyCritical) && words.every((word) => step.searchable.includes(word)))
    .sort(ORDERS[byId("order").value]);
  const of = shown.length < steps.length ? `${count(shown.length)} of ` : "";
  byId("count").textContent = `${of}${count(steps.length)} ${steps.length === 1 ? "step" : "steps"}`;
  timeline.show(shown, byId("fit").checked);
  concurrency.show(shown, chosen.parallelism);
  draw();
}

function draw() {
  axis.layOut(timeline.scroller.clientWidth);
  sweep.draw(chosen);
  concurrency.draw();
  timeline.draw();
}

function drawSoon() {
  if (framePending) return;
  framePending = true;
  requestAnimationFrame(() => {
    framePending = false;
    draw();
  });
}

const redrawing = (handler) => (event) => {
  handler(event);
  drawSoon();
};

function makeZoomable(chart) {
  const { canvas } = chart;
  let pressedAt = null;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    pressedAt = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = redrawing((event) => {
    const dragging = pressedAt !== null && Math.abs(event.offsetX - pressedAt) > 4;
    axis.selection = dragging ? [pressedAt, event.offsetX].map((x) => axis.time(x)).sort((a, b) => a - b) : null;
    if (dragging) hideTooltip();
    else chart.hover(event);
  });
  canvas.onpointerup = redrawing((event) => {
    if (axis.selection) {
      if (axis.selection[1] > axis.selection[0]) axis.show(...axis.selection);
    } else if (pressedAt !== null && chart === timeline && timeline.rowHeight < Timeline.SMALLEST_LABELLED_ROW) {
      byId("fit").checked = false;
      timeline.reveal(timeline.indexAt(event));
    }
    pressedAt = axis.selection = null;
  });
  canvas.onpointerleave = redrawing(() => {
    pressedAt = axis.selection = timeline.hovered = null;
    hideTooltip();
  });
  canvas.ondblclick = redrawing(() => axis.reset());
  canvas.addEventListener("wheel", redrawing(turnWheel), { passive: false });
}

function turnWheel(event) {
  if (event.ctrlKey || event.metaKey) axis.zoom(1.01 ** clamp(event.deltaY, -40, 40), axis.time(event.offsetX));
  else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) axis.pan(event.deltaX || event.deltaY);
  else return;
  event.preventDefault();
}

const KEYS = {
  "+": () => axis.zoom(0.5),
  "-": () => axis.zoom(2),
  0: () => axis.reset(),
  ArrowLeft: () => axis.pan(-80),
  ArrowRight: () => axis.pan(80),
};

document.title = byId("title").textContent = report.title;
byId("subtitle").textContent = report.subtitle;
for (const id of ["filter", "order", "critical", "fit"]) byId(id).oninput = select;
byId("zoom-in").onclick = redrawing(KEYS["+"]);
byId("zoom-out").onclick = redrawing(KEYS["-"]);
byId("zoom-reset").onclick = redrawing(KEYS[0]);
timeline.scroller.onkeydown = redrawing((event) => KEYS[event.key]?.());
timeline.scroller.onscroll = redrawing(hideTooltip);
[timeline, concurrency].forEach(makeZoomable);
addEventListener("resize", drawSoon);
matchMedia("(prefers-color-scheme: dark)").onchange = drawSoon;

const opening = report.runs[report.recommended];
byId("fit").checked = opening.rows.length > MOST_ROWS_TO_SCROLL;
choose(opening);
