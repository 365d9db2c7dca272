// Draws the run. Users' text only ever reaches the page through textContent or the canvas.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { colours, trials, gains, policy } = data;
const rows = [...byId("trials").tBodies[0].rows];
const trialAt = new Map(trials.map((trial) => [trial.index, trial]));
const column = (table, position) => table.map((row) => row[position]);
const colourOf = (trial) => colours[trial === trials[0] && gains.length ? "winner" : trial.state];
const view = { trial: null, decision: null, shown: trials };
const charts = {};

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
  const axis = valueAxis(values, `best ${data.metric}`);
  new Chart("best-by-steps", spentAxis, axis).stairs(column(gains, 0), values, colours.winner, { width: 2 });
  if (!data.timed) return;
  const clock = clockAxis(gains.at(-1)?.[1] ?? 0);
  const times = gains.map((gain) => gain[1] / clock.size);
  new Chart("best-by-time", clock, axis).stairs(times, values, colours.winner, { width: 2 });
}

function valueAt(trial, step) {
  const position = trial.steps.findLastIndex((own, i) => own <= step && trial.values[i] !== null);
  return trial.values[position] ?? null;
}

function drawCurve(chart, trial, width, alpha, size) {
  const [colour, end] = [colourOf(trial), trial.steps.at(-1)];
  chart.line(trial.steps, trial.values, colour, { width, alpha });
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
  const { step, horizon, threshold } = decision;
  const [low, median, high] = decision.forecast;
  drawBand(chart, trial, decision, 0.2);
  chart.line([horizon, horizon], [low, high], colourOf(trial), { width: 3 });
  chart.mark("dot", horizon, median, colourOf(trial), 4.5);
  chart.line([step ?? 0, horizon], [threshold, threshold], chart.ink, { width: 1, dash: [5, 4] });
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

function drawCurves() {
  const length = Math.max(data.length, view.decision?.horizon ?? 0) || 1;
  const steps = { low: 0, high: length, whole: length > 5, label: data.step };
  const chart = (charts.curves = new Chart("curves", steps, curveAxis()));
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

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function showDecision(decision) {
  view.decision = decision;
  [...byId("detail-decisions").children].forEach((button, i) => {
    button.classList.toggle("selected", view.trial.decisions[i] === decision);
  });
  drawCurves();
}

function select(trial) {
  if (!trial) return;
  const row = rows[trials.indexOf(trial)];
  rows[trials.indexOf(view.trial)]?.classList.remove("selected");
  row.classList.add("selected");
  view.trial = trial;
  byId("detail-name").textContent = trial.name;
  byId("detail-story").textContent = row.cells[3].textContent;
  const settings = trial.config.map(([key, value]) => element("li", `${key} `, element("b", figure(value))));
  byId("detail-config").replaceChildren(...settings);
  const { decisions, decided } = trial;
  const count = decisions.length < decided ? `${decisions.length} of its ${decided} decisions` : "Its decisions";
  byId("detail-count").textContent = decided ? `${count}. Pick one to see its forecast.` : "";
  byId("detail-decisions").replaceChildren(
    ...decisions.map((decision) => {
      const when = decision.step === null ? "" : ` at ${data.step} ${figure(decision.step)}`;
      const button = element("button", element("b", decision.action + when), `: ${decision.reason}`);
      button.onclick = () => showDecision(decision);
      return button;
    }),
  );
  showDecision(usualDecision(trial));
  drawWorkers();
}

function reveal(trial) {
  select(trial);
  if (trial) byId("detail").scrollIntoView({ block: "nearest" });
}

function filterTrials() {
  const [wanted, state] = [byId("search").value.toLowerCase(), byId("state").value];
  view.shown = trials.filter((trial, i) => {
    trial.text ??= [rows[i].textContent, ...trial.config.map((pair) => pair.map(figure).join(" "))].join("\n").toLowerCase();
    rows[i].hidden = !trial.text.includes(wanted) || (state !== "" && trial.state !== state);
    return !rows[i].hidden;
  });
  byId("shown").textContent = `${view.shown.length} of ${trials.length}`;
  drawCurves();
}

function drawAll() {
  for (const draw of [drawProgress, drawCurves, drawWorkers, drawPolicy, drawChecks]) draw();
}

const pickRow = (event) => reveal(trials[event.target.closest("tbody tr")?.sectionRowIndex]);
byId("trials").onclick = pickRow;
byId("trials").onkeydown = (event) => event.key === "Enter" && pickRow(event);
byId("search").oninput = byId("state").onchange = filterTrials;
byId("zoom").onchange = byId("bands").onchange = drawCurves;
byId("curves").onclick = (event) =>
  select(charts.curves.nearest(event, view.shown, (trial) => [trial.steps, trial.values]));
byId("workers").onclick = (event) =>
  reveal(trialAt.get(charts.workers.nearest(event, data.stints, charts.workers.lineOf)?.[0]));
byId("checks")?.addEventListener("click", (event) => {
  const check = charts.checks.nearest(event, data.checks, (own) => [[own[4]], [own[2]]]);
  reveal(trialAt.get(check?.[0]));
});
addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;

select(trials[0]);
drawAll();
