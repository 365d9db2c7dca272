"use strict";

// A small plotting surface on a canvas, which stays quick with thousands of curves.

const MARGIN = { left: 62, right: 24, top: 24, bottom: 38 };

function figure(value) {
  if (typeof value !== "number") return value == null ? "None" : String(value);
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e6) return String(value);
  return size < 1e-3 || size >= 1e6
    ? Number(value.toPrecision(4)).toExponential()
    : String(Number(value.toPrecision(6)));
}

// An axis over these values, with a margin.
function around(values, log = false, leastRatio = 5) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    if (value === null) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  if (low > high) return { low: 0, high: 1 };
  if (log && low > 0 && high > leastRatio * low) return { low: low / 1.15, high: high * 1.15, log };
  const margin = 0.06 * (high - low || Math.abs(high) || 1);
  return { low: low - margin, high: high + margin };
}

function ticks(axis, count) {
  const { low, high } = axis;
  const found = [];
  if (axis.log) {
    const decades = Math.log10(high / low);
    const stride = Math.ceil(decades / count);
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += stride) {
      for (const digit of decades > 2.5 ? [1] : [1, 2, 5]) found.push(digit * 10 ** power);
    }
  } else {
    const rough = (high - low) / count;
    const power = 10 ** Math.floor(Math.log10(rough));
    const nice = [1, 2, 5, 10].find((digit) => digit * power >= rough * 0.8) * power;
    const gap = axis.whole ? Math.max(1, nice) : nice;
    for (let i = 0; i <= 2 * count; i++) found.push((Math.ceil(low / gap) + i) * gap);
  }
  return found.filter((value) => value >= low && value <= high);
}

function scale(axis, from, to) {
  const warp = axis.log ? (value) => Math.log(Math.max(value, 1e-300)) : (value) => value;
  const low = warp(axis.low);
  const span = warp(axis.high) - low;
  // A canvas drops a line whose end is astronomically far away.
  return (value) => from + Math.min(Math.max((warp(value) - low) / span, -50), 50) * (to - from);
}

class Chart {
  // With no axes, coordinates are pixels.
  constructor(id, xAxis, yAxis) {
    const canvas = document.getElementById(id);
    const { width, height } = canvas.getBoundingClientRect();
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
    const theme = getComputedStyle(document.documentElement);
    const [paper, ink, faint, rule] = ["paper", "ink", "faint", "line"].map((name) => theme.getPropertyValue(`--${name}`));
    Object.assign(this, { pen, width, paper, ink, faint, rule, x: (x) => x, y: (y) => y });
    if (xAxis) this.drawAxes(xAxis, yAxis, width - MARGIN.right, height - MARGIN.bottom);
  }

  drawAxes(xAxis, yAxis, right, bottom) {
    const { pen, width } = this;
    this.x = scale(xAxis, MARGIN.left, right);
    this.y = scale(yAxis, bottom, MARGIN.top);
    const rule = (...box) => Object.assign(pen, { fillStyle: this.rule }).fillRect(...box);
    for (const value of ticks(yAxis, 5)) {
      rule(MARGIN.left, this.y(value), right - MARGIN.left, 1);
      this.write(figure(value), MARGIN.left - 8, this.y(value), "right", MARGIN.left - 8);
    }
    for (const value of ticks(xAxis, Math.max(3, Math.round(width / 110)))) {
      rule(this.x(value), bottom, 1, 5);
      this.write(figure(value), this.x(value), bottom + 13, "center", 80);
    }
    this.write(yAxis.label, 0, 8, "left", width);
    this.write(xAxis.label, (MARGIN.left + right) / 2, bottom + 29, "center", width);
    pen.beginPath();
    pen.rect(MARGIN.left - 5, MARGIN.top - 8, right - MARGIN.left + 15, bottom - MARGIN.top + 13);
    pen.clip();
  }

  // At a pixel, kept inside the canvas. Text is narrowed to its room, and if far too long loses its middle.
  write(text, x, y, align, room) {
    const { pen } = this;
    const full = pen.measureText(text).width;
    const kept = Math.max(1, Math.floor((0.55 * text.length * room) / full));
    const shown = full > 1.35 * room ? `${text.slice(0, kept)}…${text.slice(-kept)}` : text;
    const size = Math.min(pen.measureText(shown).width, room);
    const left = Math.min(Math.max(x - size * { left: 0, center: 0.5, right: 1 }[align], 0), this.width - size);
    Object.assign(pen, { fillStyle: this.ink, strokeStyle: this.paper, lineWidth: 3, globalAlpha: 1 });
    pen.strokeText(shown, left, y, room);
    pen.fillText(shown, left, y, room);
  }

  trace(xs, ys) {
    this.pen.beginPath();
    xs.forEach((x, i) => ys[i] !== null && this.pen.lineTo(this.x(x), this.y(ys[i])));
  }

  line(xs, ys, colour, { width = 1.5, alpha = 1, dash = [] } = {}) {
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: width, globalAlpha: alpha });
    this.pen.setLineDash(dash);
    this.trace(xs, ys);
    this.pen.stroke();
    this.pen.setLineDash([]);
  }

  stairs(xs, ys, colour, options) {
    const doubled = (values) => values.flatMap((value) => [value, value]);
    this.line(doubled(xs).slice(1), doubled(ys).slice(0, -1), colour, options);
  }

  area(xs, ys, colour, alpha) {
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: alpha });
    this.trace(xs, ys);
    this.pen.fill();
  }

  mark(shape, x, y, colour, size = 3.5, alpha = 1) {
    if (x === null || y === null) return;
    const { pen } = this;
    const [left, top] = [this.x(x), this.y(y)];
    const fillStyle = shape === "dot" ? colour : this.paper;
    Object.assign(pen, { strokeStyle: colour, fillStyle, lineWidth: 1.4, globalAlpha: alpha });
    pen.beginPath();
    if (shape === "cross") {
      for (const slant of [size, -size]) {
        pen.moveTo(left - size, top - slant);
        pen.lineTo(left + size, top + slant);
      }
    } else if (shape === "square") pen.rect(left - size, top - size, 2 * size, 2 * size);
    else pen.arc(left, top, size, 0, 2 * Math.PI);
    pen.fill();
    if (shape !== "dot") pen.stroke();
  }

  // The item with a line that passes closest to a click, if one passes near.
  nearest(event, items, lineOf) {
    let found = null;
    let closest = 20;
    for (const item of items) {
      const [xs, ys] = lineOf(item);
      let before = null;
      xs.forEach((x, i) => {
        if (ys[i] === null) return;
        const point = [this.x(x) - event.offsetX, this.y(ys[i]) - event.offsetY];
        const distance = distanceFromOrigin(before ?? point, point);
        if (distance < closest) [found, closest] = [item, distance];
        before = point;
      });
    }
    return found;
  }
}

function distanceFromOrigin([x, y], [toX, toY]) {
  const [dx, dy] = [toX - x, toY - y];
  const along = Math.min(Math.max(-(x * dx + y * dy) / (dx * dx + dy * dy || 1), 0), 1);
  return Math.hypot(x + along * dx, y + along * dy);
}
