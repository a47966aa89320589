// A time series chart with change markers. Its legend shows the values under the cursor.

import { createElement, createNameElement, formatTick, formatTimeOfDay, updateList } from "./format.js";

export const ARM_COLOURS = [
  "#3b7bf6", "#f0a020", "#14b085", "#e0559b", "#8e6cf0", "#19b3d4", "#e2622f", "#8aa625",
];
export const BANDIT_COLOURS = ["#8e6cf0", "#e0559b", "#7d8aa5", "#19b3d4"];

// The allowed spacings of ticks on the time axis, in seconds.
const TICK_INTERVALS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const getThemeColour = (variable) => getComputedStyle(document.body).getPropertyValue(variable);
const AXIS_DEFAULTS = {
  stroke: () => getThemeColour("--muted"),
  font: "11px Inter, system-ui, sans-serif",
  grid: { stroke: () => getThemeColour("--line"), width: 1 },
  ticks: { show: false },
};

export class Chart {
  constructor(section, { formatValue, formatAxisValue = formatTick, range, isStacked = false }) {
    Object.assign(this, { formatValue, formatAxisValue, range, isStacked });
    this.container = section.querySelector(".plot");
    this.legend = section.querySelector(".legend");
    new ResizeObserver(() => this.plot?.setSize(this.size)).observe(this.container);
  }

  get size() {
    return { width: this.container.clientWidth, height: this.container.clientHeight };
  }

  // Each line is { label, colour, times, values }, and may have `isDashed` and a `note`.
  renderLines(lines, changeTimes) {
    Object.assign(this, { lines, changeTimes });
    this.alignedData = lines.length ? uPlot.join(lines.map((line) => [line.times, line.values])) : [[]];
    const [times, ...columns] = this.alignedData;
    const data = [times, ...(this.isStacked ? stackColumns(columns) : columns)];
    // Recreate the plot only when its series options change.
    const styleKey = JSON.stringify(lines.map((line) => [line.colour, line.isDashed]));
    if (styleKey === this.styleKey) {
      this.plot.setData(data);
    } else {
      this.styleKey = styleKey;
      this.plot?.destroy();
      this.plot = new uPlot(this.buildOptions(), data, this.container);
    }
    this.renderLegend();
  }

  buildOptions() {
    const series = this.lines.map(({ colour, isDashed }) => ({
      stroke: colour,
      width: this.isStacked ? 0 : isDashed ? 1.5 : 2.25,
      dash: isDashed ? [5, 5] : [],
      fill: this.isStacked ? `${colour}d9` : undefined,
      points: { show: false },
    }));
    const bands = this.lines.slice(1).map((_, index) => ({ series: [index + 2, index + 1] }));
    return {
      ...this.size,
      padding: [10, 12, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "time" } },
      scales: {
        x: { range: (_, first, last) => [Math.min(first, last - 10), last] },
        y: this.range ? { range: this.range } : {},
      },
      axes: [
        {
          ...AXIS_DEFAULTS, grid: { show: false }, size: 28, space: 80, incrs: TICK_INTERVALS,
          values: (_, times) => times.map(formatTimeOfDay),
        },
        { ...AXIS_DEFAULTS, size: 46, values: (_, values) => values.map(this.formatAxisValue) },
      ],
      series: [{}, ...series],
      bands: this.isStacked ? bands : [],
      hooks: { draw: [(plot) => this.drawChangeMarkers(plot)], setCursor: [() => this.renderLegend()] },
    };
  }

  drawChangeMarkers(plot) {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.strokeStyle = getThemeColour("--text");
    ctx.globalAlpha = 0.6;
    ctx.lineWidth = uPlot.pxRatio;
    ctx.setLineDash([4 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    ctx.beginPath();
    for (const time of this.changeTimes) {
      const x = plot.valToPos(time, "x", true);
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
    }
    ctx.stroke();
    ctx.restore();
  }

  renderLegend() {
    const cursorIndex = this.plot?.cursor.idx;
    const rows = this.lines.map((line, index) => {
      const value = cursorIndex == null ? line.values.at(-1) : this.alignedData[index + 1][cursorIndex];
      const swatch = createElement("i", { className: line.isDashed ? "dashed" : "" });
      swatch.style.background = line.colour;
      const valueElement = createElement("b", {}, this.formatValue(value));
      const note = line.note && cursorIndex == null ? [createElement("small", {}, line.note)] : [];
      return createElement("li", {}, swatch, createNameElement("span", line.label), valueElement, ...note);
    });
    updateList(this.legend, rows);
  }
}

// Returns cumulative sums across `columns`. An index that is null in every column stays null.
function stackColumns(columns) {
  let sums = null;
  return columns.map((column) => {
    sums = column.map((value, index) =>
      columns.every((otherColumn) => otherColumn[index] == null) ? null : (sums?.[index] ?? 0) + (value ?? 0));
    return sums;
  });
}
