const COLUMNS = [
  ["Parallelism", (run) => count(run.parallelism)],
  ["Time", (run) => duration(run.seconds)],
  ["Lower bound", (run) => duration(run.lower_bound_seconds)],
  ["Slot use", (run) => percent(run.slot_use)],
  ["Queue p90", (run) => duration(run.queue_seconds.p90)],
  ["Throttles", (run) => (run.throttles === null ? "\u2013" : count(run.throttles))],
  ["Failures", (run) => count(run.failures)],
];

// The settings of a sweep, as a table and as a curve. Either one chooses the run on show.
class Sweep {
  constructor({ runs, recommended, advice }, choose) {
    Object.assign(this, { runs, recommended: runs[recommended], canvas: byId("curve") });
    byId("sweep").hidden = runs.length < 2;
    byId("columns").append(...COLUMNS.map(([name]) => element("th", name)));
    this.rows = runs.map((run) => this.row(run, choose));
    byId("settings").append(...this.rows);
    byId("advice").textContent = advice;
    this.canvas.onclick = (event) => choose(this.nearest(event));
    this.canvas.onpointerleave = hideTooltip;
    this.canvas.onpointermove = (event) => {
      const run = this.nearest(event);
      const facts = COLUMNS.slice(1).map(([name, cell]) => [name, cell(run)]);
      showTooltip(event, `Parallelism ${count(run.parallelism)}`, facts);
    };
  }

  row(run, choose) {
    const row = element("tr", ...COLUMNS.map(([, cell]) => element("td", cell(run))));
    row.classList.toggle("recommended", run === this.recommended);
    row.classList.toggle("incomplete", run.failures > 0);
    row.title = "Show this run";
    row.tabIndex = 0;
    row.onclick = () => choose(run);
    row.onkeydown = (event) => {
      if (event.key === "Enter") choose(run);
    };
    return row;
  }

  // Settings grow by factors, so the scale is logarithmic.
  x(run) {
    const [first, last] = [this.runs[0], this.runs.at(-1)].map((each) => Math.log(each.parallelism));
    return 70 + ((Math.log(run.parallelism) - first) / (last - first || 1)) * (this.canvas.clientWidth - 90);
  }

  nearest(event) {
    const distance = (run) => Math.abs(this.x(run) - event.offsetX);
    return this.runs.reduce((best, run) => (distance(run) < distance(best) ? run : best));
  }

  draw(chosen) {
    if (this.runs.length < 2) return;
    this.rows.forEach((row, index) => row.setAttribute("aria-current", this.runs[index] === chosen));
    const { pen, width, height } = surface(this.canvas);
    const top = Math.max(...this.runs.map((run) => run.seconds)) || 1;
    const y = (seconds) => height - 22 - (seconds / top) * (height - 46);
    for (const tick of timeTicks(0, top, 5)) {
      stroke(pen, [[56, Math.round(y(tick)) + 0.5], [width, Math.round(y(tick)) + 0.5]], "line");
      write(pen, moment(tick), 50, y(tick), "muted", "right");
    }
    const points = (figure) => this.runs.map((run) => [this.x(run), y(run[figure])]);
    stroke(pen, points("seconds"), "running", { width: 2.5 });
    stroke(pen, points("lower_bound_seconds"), "muted", { dash: [4, 3] });
    stroke(pen, [[width - 166, 8], [width - 148, 8]], "running", { width: 2.5 });
    write(pen, "time", width - 143, 8);
    stroke(pen, [[width - 100, 8], [width - 82, 8]], "muted", { dash: [4, 3] });
    write(pen, "lower bound", width - 77, 8);
    let labelled = -Infinity;
    for (const run of this.runs) {
      const shade = run.failures ? "failed" : run === this.recommended ? "good" : "running";
      pen.fillStyle = color(shade);
      pen.beginPath();
      pen.arc(this.x(run), y(run.seconds), run === chosen ? 6 : 3.5, 0, 2 * Math.PI);
      pen.fill();
      if (this.x(run) - labelled < 30) continue;
      labelled = this.x(run);
      write(pen, count(run.parallelism), labelled, height - 7, "muted", "center");
    }
  }
}
