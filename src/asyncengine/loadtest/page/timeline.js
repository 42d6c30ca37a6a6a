// A row for each step. The canvas is only as tall as its window, and only what is in view is drawn.
class Timeline {
  static ROW = 18;
  static SMALLEST_LABELLED_ROW = 11;
  hovered = null;

  constructor(axis) {
    Object.assign(this, { axis, canvas: byId("timeline"), scroller: byId("scroller") });
  }

  show(steps, fit) {
    Object.assign(this, { steps, fit, hovered: null });
    this.scroller.scrollTop = 0;
  }

  get rowHeight() {
    return this.fit ? Math.min(Timeline.ROW, this.scroller.clientHeight / this.steps.length) : Timeline.ROW;
  }

  indexAt(event) {
    return Math.floor((event.offsetY + this.scroller.scrollTop) / this.rowHeight);
  }

  hover(event) {
    const step = (this.hovered = this.steps[this.indexAt(event)]);
    if (!step) return hideTooltip();
    showTooltip(event, step.address, [
      ["Action", step.action + (step.failed ? ", failed" : "") + (step.critical ? ", on the critical path" : "")],
      ["Provider", step.provider],
      ["Waiting", duration(step.ready)],
      ["Queued", duration(step.queued)],
      ["Running", duration(step.seconds)],
      ["Ended at", duration(step.end)],
      ...(step.retries ? [["Retries", count(step.retries)]] : []),
    ]);
  }

  // Leaves the overview for full rows, with this one in the middle.
  reveal(index) {
    this.fit = false;
    this.layOut();
    this.scroller.scrollTop = index * Timeline.ROW - this.scroller.clientHeight / 2;
  }

  layOut() {
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    byId("rows").style.height = `${Math.floor(this.steps.length * this.rowHeight)}px`;
  }

  draw() {
    this.layOut();
    const { pen, width, height } = surface(this.canvas);
    const { axis, rowHeight } = this;
    const scrolled = this.scroller.scrollTop;
    const first = Math.floor(scrolled / rowHeight);
    const rows = this.steps
      .slice(first, first + Math.ceil(height / rowHeight) + 1)
      .map((step, index) => ({ step, y: (first + index) * rowHeight - scrolled }));
    const hovered = rows.find((row) => row.step === this.hovered);
    pen.fillStyle = color("highlight");
    if (hovered) pen.fillRect(0, hovered.y, width, Math.max(rowHeight, 1));
    axis.drawGrid(pen, height);
    const labelled = rowHeight >= Timeline.SMALLEST_LABELLED_ROW;
    const thick = labelled ? rowHeight - 6 : rowHeight;
    this.bars(pen, rows, "waiting", labelled ? 2 : thick, (step) => [[0, step.ready]]);
    this.bars(pen, rows, "queued", thick, (step) => step.gaps);
    // In an overview many rows share a pixel, so what matters most is drawn last and never too small.
    const running = (wanted) => (step) => (wanted(step) ? step.running : []);
    this.bars(pen, rows, "running", Math.max(thick, 1), running(() => true), 1);
    this.bars(pen, rows, "critical", Math.max(thick, 3), running((step) => step.critical), 3);
    this.bars(pen, rows, "failed", Math.max(thick, 3), running((step) => step.failed), 3);
    this.labels(pen, rows, labelled, height);
    if (!rows.length) write(pen, "No steps to show", (axis.left + axis.right) / 2, 40, "muted", "center");
    axis.drawSelection(pen, height);
  }

  bars(pen, rows, shade, thickness, spansOf, narrowest = 0) {
    const { axis } = this;
    const inset = (this.rowHeight - thickness) / 2;
    const snap = (y) => Math.round(y * devicePixelRatio) / devicePixelRatio;
    pen.fillStyle = color(shade);
    for (const { step, y } of rows) {
      const top = snap(y + inset);
      const tall = snap(y + inset + thickness) - top;
      for (const [start, end] of tall ? spansOf(step) : []) {
        if (end < axis.from || start > axis.to) continue;
        const left = axis.x(Math.max(start, axis.from));
        pen.fillRect(left, top, Math.max(axis.x(Math.min(end, axis.to)) - left, narrowest), tall);
      }
    }
  }

  labels(pen, rows, labelled, height) {
    const right = this.axis.left - 10;
    if (!labelled) {
      write(pen, `${count(rows.length)} rows`, right, height / 2 - 8, "text", "right");
      write(pen, "click one to read it", right, height / 2 + 8, "muted", "right");
      return;
    }
    for (const { step, y } of rows) {
      const text = step.action === "create" ? step.address : `${step.address} (${step.action})`;
      const shade = step.failed ? "failed" : step.critical ? "critical" : "text";
      pen.font = step.critical ? `600 ${FONT}` : FONT;
      write(pen, shortened(pen, text, right), right, y + this.rowHeight / 2, shade, "right");
    }
  }
}

// The end of an address tells more than its start.
function shortened(pen, text, room) {
  if (text.length < 200 && pen.measureText(text).width <= room) return text;
  let kept = [...text].slice(-200);
  while (kept.length && pen.measureText(`\u2026${kept.join("")}`).width > room) {
    kept = kept.slice(Math.ceil(kept.length / 30));
  }
  return `\u2026${kept.join("")}`;
}
