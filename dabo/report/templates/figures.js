// The run's charts, drawn for the trials that `view` selects.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { colours, trials, gains, policy } = data;
for (const trial of trials) trial.config = new Map(trial.config);
const trialAt = new Map(trials.map((trial) => [trial.index, trial]));
const column = (table, position) => table.map((row) => row[position]);
const colourOf = (trial) => colours[trial.index === data.winner ? "winner" : trial.state];
const comparedColours = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00"];
const view = { trial: null, decision: null, shown: trials, compared: [], point: 0 };
const charts = {};
// With repeats, one fold's value says little: a trial stands by its configuration's mean.
const worthOf = (trial) => (data.repeat ? trial.mean : trial.best);

const spentAxis = {
  low: 0,
  high: gains.at(-1)?.[0] || 1,
  whole: true,
  label: data.step === "step" ? "steps spent" : `${data.step} spent`,
};

function clockAxis(seconds) {
  const units = [["hours", 3600], ["minutes", 60]];
  const [label, size] = units.find((unit) => seconds >= 3 * unit[1]) ?? ["seconds", 1];
  return data.timed
    ? { low: 0, high: seconds / size || 1, label, size }
    : { ...spentAxis, high: seconds || 1, size: 1 };
}

// An axis over these values that, like the curves' axis, leaves out the wildest.
function valueAxis(values, label) {
  const { low, high, log } = data.window;
  const tame = values.filter((value) => (data.mode === "min" ? value <= high : value >= low));
  return { ...around(tame, log), label };
}

function drawProgress() {
  const values = column(gains, 2);
  const baseline = data.baseline === null ? [] : [data.baseline];
  const axis = valueAxis([...values, ...baseline], `best ${data.repeat ? "mean " : ""}${data.metric}`);
  const draw = (id, along, places) => {
    const chart = new Chart(id, along, axis);
    chart.stairs(places, values, colours.winner, { width: 2 });
    for (const value of baseline.filter((each) => each >= axis.low && each <= axis.high)) {
      chart.line([0, along.high], [value, value], chart.ink, { width: 1, dash: [5, 4] });
      chart.write("baseline", chart.x(along.high) - 4, chart.y(value) - 8, "right", 200);
    }
  };
  draw("best-by-steps", spentAxis, column(gains, 0));
  const clock = clockAxis(gains.at(-1)?.[1] ?? 0);
  if (data.timed) draw("best-by-time", clock, gains.map((gain) => gain[1] / clock.size));
}

function valueAt(trial, step) {
  const position = trial.steps.findLastIndex((own, i) => own <= step && trial.values[i] !== null);
  return trial.values[position] ?? null;
}

function drawCurve(chart, trial, width, alpha, size) {
  const [colour, end] = [colourOf(trial), trial.steps.at(-1)];
  chart.line(trial.steps, trial.values, colour, { width, alpha, dash: trial.infeasible ? [2, 3] : [] });
  for (const step of size > 2 ? trial.pauses : []) {
    chart.mark("ring", step, valueAt(trial, step), colour, size, alpha);
  }
  const shape = { paused: "square", killed: "cross", diverged: "cross", failed: "cross" }[trial.state];
  chart.mark(shape ?? "dot", end, valueAt(trial, end), colour, size, alpha);
}

// Only the interval at the horizon was forecast. The band leads the eye to it.
function drawBand(chart, trial, decision, alpha) {
  if (!decision?.forecast || decision.step === null) return;
  const { step, horizon, forecast } = decision;
  const now = valueAt(trial, step);
  const shares = Array.from({ length: 21 }, (_, i) => i / 20);
  const steps = shares.map((share) => step + share ** 2 * (horizon - step));
  const towards = (value) => shares.map((share) => now + share * (value - now));
  const edges = [...towards(forecast[0]), ...towards(forecast[2]).reverse()];
  chart.area([...steps, ...steps.toReversed()], edges, colourOf(trial), alpha);
}

function drawForecast(chart, trial, decision) {
  if (!decision?.forecast) return;
  const { horizon, threshold } = decision;
  const [low, median, high] = decision.forecast;
  drawBand(chart, trial, decision, 0.2);
  chart.line([horizon, horizon], [low, high], colourOf(trial), { width: 3 });
  chart.mark("dot", horizon, median, colourOf(trial), 4.5);
  if (threshold === null) return;
  chart.line([0, horizon], [threshold, threshold], chart.ink, { width: 1, dash: [5, 4] });
  chart.write(`threshold ${figure(threshold)}`, chart.x(0) + 4, chart.y(threshold) - 8, "left", 200);
}

// The last forecast. A finished trial's looks only a few steps ahead, so there an early one.
function usualDecision(trial) {
  const forecasts = trial.decisions.filter((decision) => decision.forecast);
  const early = forecasts.findLast((decision) => decision.step && decision.step <= trial.steps.at(-1) / 3);
  return (trial.state === "finished" && early) || forecasts.at(-1);
}

function curveAxis() {
  const label = data.metric;
  if (!byId("zoom").checked) return { ...data.window, label };
  const started = trials.filter((trial) => trial.steps.length);
  const leaders = started.slice(0, Math.max(3, started.length / 5));
  return valueAxis(leaders.flatMap((trial) => trial.values.slice(trial.values.length >> 1)), label);
}

// Stretched, where it must be, to the threshold and the median that a decision quotes.
function withDecision(axis, decision) {
  const quoted = [decision?.threshold, decision?.forecast?.[1]].filter(Number.isFinite);
  if (quoted.every((value) => value > axis.low && value < axis.high)) return axis;
  return { ...around([axis.low, axis.high, ...quoted], axis.log), label: axis.label };
}

function stepAxis(horizon) {
  const length = Math.max(data.length, horizon) || 1;
  return { low: 0, high: length, whole: length > 5, label: data.step };
}

function drawCompared() {
  const settled = view.compared.flatMap((trial) => [trial.best, ...trial.values.slice(trial.values.length / 5)]);
  const chart = new Chart("compared-curves", stepAxis(0), { ...around(settled, data.window.log), label: data.metric });
  view.compared.forEach((trial, i) => {
    chart.line(trial.steps, trial.values, comparedColours[i], { width: 2 });
    chart.mark("dot", trial.steps[trial.values.indexOf(trial.best)] ?? null, trial.best, comparedColours[i], 4);
  });
}

// One axis of the parallel coordinates: where a trial lies on it, from 0 to 1, and its labels.
function coordinate(label, valueOf, rangeOf) {
  const values = trials.filter((trial) => trial.best !== null).map(valueOf).filter((value) => value != null);
  if (values.every(Number.isFinite)) {
    const axis = rangeOf(values);
    const unit = scale(axis, 0, 1);
    const at = (trial) => (valueOf(trial) == null ? null : Math.min(Math.max(unit(valueOf(trial)), 0), 1));
    return { label, at, marks: ticks(axis, 3).map((value) => [unit(value), figure(value)]) };
  }
  const levels = [...new Set(values.map(figure))].sort();
  const units = new Map(levels.map((level, i) => [level, (i + 0.5) / levels.length]));
  const marks = levels.length > 6 ? [] : levels.map((level) => [units.get(level), level]);
  return { label, at: (trial) => units.get(figure(valueOf(trial))) ?? null, marks };
}

const coordinates = [
  ...data.axes.map(({ key, log, range }) => coordinate(key, (trial) => trial.config.get(key), (all) => around([...all, ...range], log, 1))),
  coordinate(`${data.repeat ? "mean" : "best"} ${data.metric}`, worthOf, valueAxis),
];

// The axes stand side by side where there is room for their labels, and else lie one over another.
function drawParallel() {
  if (!byId("parallel")) return;
  const frame = byId("parallel").parentElement;
  const [width, count] = [frame.clientWidth, coordinates.length];
  const upright = width / count >= 110;
  frame.style.height = `${upright ? 300 : 64 * count}px`;
  const chart = (charts.parallel = new Chart("parallel"));
  const point = (i, unit) => (upright ? [((i + 0.5) * width) / count, 290 - 260 * unit] : [20 + (width - 40) * unit, 64 * i + 32]);
  const lineOf = (points) => [column(points, 0), column(points, 1)];
  chart.lineOf = (trial) =>
    lineOf(coordinates.flatMap(({ at }, i) => (trial.best === null || at(trial) === null ? [] : [point(i, at(trial))])));
  const faint = Math.min(1, 8 / Math.sqrt(view.shown.length));
  const ranked = view.shown.filter((trial) => trial.best !== null);
  ranked.forEach((trial, rank) => {
    const alpha = faint * (0.1 + 0.7 * (1 - rank / ranked.length) ** 4);
    chart.line(...chart.lineOf(trial), chart.faint, { width: 1, alpha });
  });
  if (view.trial) chart.line(...chart.lineOf(view.trial), chart.ink, { width: 4.5 });
  view.compared.forEach((trial, i) => chart.line(...chart.lineOf(trial), comparedColours[i], { width: 2.5 }));
  coordinates.forEach(({ label, marks }, i) => {
    const [x, y] = point(i, upright ? 1 : 0);
    chart.line(...lineOf([point(i, 0), point(i, 1)]), chart.ink, { width: 1 });
    chart.write(label, x, y - 14, upright ? "center" : "left", upright ? width / count - 8 : width - 40);
    for (const [unit, text] of marks) {
      const [left, top] = point(i, unit);
      if (upright) chart.write(text, left - 4, top, "right", width / count / 2 - 4);
      else chart.write(text, left, top + 11, "center", (width - 40) / marks.length);
    }
  });
}

function drawCurves() {
  const steps = stepAxis(view.decision?.horizon ?? 0);
  const chart = (charts.curves = new Chart("curves", steps, withDecision(curveAxis(), view.decision)));
  const started = view.shown.filter((trial) => trial.steps.length);
  const crowded = started.length > 200;
  for (const trial of byId("bands").checked ? started : []) {
    drawBand(chart, trial, usualDecision(trial), Math.max(0.02, Math.min(0.15, 2 / started.length)));
  }
  for (const trial of started.reverse()) drawCurve(chart, trial, 1.2, crowded ? 0.3 : 0.7, crowded ? 1.5 : 2.5);
  if (!view.trial?.steps.length) return;
  drawForecast(chart, view.trial, view.decision);
  chart.line(view.trial.steps, view.trial.values, chart.ink, { width: 4.5 });
  drawCurve(chart, view.trial, 2.5, 1, 5);
}

function drawWorkers() {
  if (!byId("workers")) return;
  const lanes = data.stints.reduce((most, stint) => Math.max(most, stint[1] + 1), 1);
  const clock = clockAxis(data.stints.reduce((last, stint) => Math.max(last, stint[3]), 0));
  byId("workers").parentElement.style.height = `${Math.min(90 + 22 * lanes, 480)}px`;
  const axis = { low: 0.5, high: lanes + 0.5, whole: true, label: "worker" };
  const chart = (charts.workers = new Chart("workers", clock, axis));
  chart.lineOf = ([, lane, start, end]) => [[start / clock.size, end / clock.size], [lane + 1, lane + 1]];
  const height = 0.8 * (chart.y(0) - chart.y(1));
  for (const stint of data.stints) {
    const [[start, end], [lane]] = chart.lineOf(stint);
    const trial = trialAt.get(stint[0]);
    const width = chart.x(end) - chart.x(start);
    const box = [chart.x(start), chart.y(lane) - height / 2, Math.max(width - (width > 3), 0.5), height];
    Object.assign(chart.pen, { fillStyle: colourOf(trial), strokeStyle: chart.ink, lineWidth: 1.5 });
    chart.pen.fillRect(...box);
    if (trial === view.trial) chart.pen.strokeRect(...box);
  }
}

function drawPolicy() {
  if (!byId("difficulty")) return;
  const dots = (chart, values) =>
    values.forEach((value, i) => chart.mark("dot", policy.spent[i], value, colours.finished, 2, 0.5));
  const difficulty = new Chart("difficulty", spentAxis, { low: 1, high: 8, label: "difficulty" });
  dots(difficulty, policy.config);
  difficulty.line(policy.spent, policy.task, colours.winner, { width: 2 });
  const ahead = { ...around([0, ...policy.ahead]), low: 0, label: "horizon, beyond the trial's progress" };
  dots(new Chart("horizon", spentAxis, ahead), policy.ahead);
  const best = column(gains, 2);
  const settled = policy.threshold.slice(policy.threshold.length / 20);
  const axis = valueAxis([...settled, ...best.slice(-1)], "threshold (dots) and best value (line)");
  const threshold = new Chart("threshold", spentAxis, axis);
  dots(threshold, policy.threshold);
  threshold.stairs(column(gains, 0), best, colours.winner, { width: 2 });
}

function drawChecks() {
  if (!byId("checks")) return;
  const { low: lowest, high: highest } = data.window;
  const values = data.checks.flatMap((check) => [check[2], check[4]]);
  const axis = valueAxis(values.filter((value) => value >= lowest && value <= highest), "");
  const chart = new Chart("checks", { ...axis, label: "what came" }, { ...axis, label: "forecast, with its interval" });
  charts.checks = chart;
  chart.line([axis.low, axis.high], [axis.low, axis.high], chart.ink, { width: 1, dash: [5, 4] });
  for (const [, low, median, high, actual, held] of data.checks.filter((check) => check[4] !== null)) {
    const colour = held ? colours.finished : colours.failed;
    chart.line([actual, actual], [low, high], colour, { width: 1, alpha: data.checks.length > 200 ? 0.08 : 0.25 });
    chart.mark("dot", actual, median, colour, 2.5, 0.7);
  }
}
