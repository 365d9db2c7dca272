"use strict";

// A small plotting surface on a canvas, which stays quick with thousands of curves.

const MARGIN = { left: 62, right: 24, top: 24, bottom: 38 };

function figure(value) {
  if (typeof value !== "number") return value === null ? "None" : String(value);
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e6) return String(value);
  return size < 1e-3 || size >= 1e6
    ? Number(value.toPrecision(4)).toExponential()
    : String(Number(value.toPrecision(6)));
}

// An axis over these values, with a margin.
function around(values, log = false) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    if (value === null) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  if (low > high) return { low: 0, high: 1 };
  if (log && low > 0 && high > 5 * low) return { low: low / 1.15, high: high * 1.15, log };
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
  constructor(id, xAxis, yAxis) {
    const canvas = document.getElementById(id);
    const { width, height } = canvas.getBoundingClientRect();
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.right = width - MARGIN.right;
    this.bottom = height - MARGIN.bottom;
    this.x = scale(xAxis, MARGIN.left, this.right);
    this.y = scale(yAxis, this.bottom, MARGIN.top);
    this.drawAxes(xAxis, yAxis, width);
    this.pen.beginPath();
    this.pen.rect(MARGIN.left - 5, MARGIN.top - 5, this.right - MARGIN.left + 15, this.bottom - MARGIN.top + 10);
    this.pen.clip();
  }

  drawAxes(xAxis, yAxis, width) {
    const { pen } = this;
    const theme = getComputedStyle(document.documentElement);
    this.paper = theme.getPropertyValue("--paper");
    this.ink = theme.getPropertyValue("--ink");
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    const rule = (...box) => {
      pen.fillStyle = theme.getPropertyValue("--line");
      pen.fillRect(...box);
    };
    const write = (text, x, y, align, room) => {
      pen.fillStyle = theme.getPropertyValue("--faint");
      pen.textAlign = align;
      pen.fillText(text, x, y, room);
    };
    for (const value of ticks(yAxis, 5)) {
      rule(MARGIN.left, this.y(value), this.right - MARGIN.left, 1);
      write(figure(value), MARGIN.left - 8, this.y(value), "right", MARGIN.left - 8);
    }
    for (const value of ticks(xAxis, Math.max(3, Math.round(width / 110)))) {
      rule(this.x(value), this.bottom, 1, 5);
      write(figure(value), this.x(value), this.bottom + 13, "center", 80);
    }
    write(yAxis.label, 0, 8, "left", width);
    write(xAxis.label, (MARGIN.left + this.right) / 2, this.bottom + 29, "center", width);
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
