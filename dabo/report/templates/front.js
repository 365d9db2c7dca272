// The front of a run with several objectives, and the point of it that is chosen.

function drawFront() {
  if (!byId("front-chart")) return;
  const name = byId("front-axis").value;
  const place = (trial) => [new Map(trial.metrics).get(name) ?? null, worthOf(trial)];
  const points = data.front.map((point) => [point.objectives[name], point.value]);
  const others = trials.filter((trial) => !place(trial).includes(null));
  const limits = (metric) => data.limits.filter((limit) => limit[0] === metric).map((limit) => limit[1]);
  const along = { ...around([...column(points, 0), ...others.map((trial) => place(trial)[0]), ...limits(name)], true), label: name };
  const near = others.slice(0, Math.ceil(others.length / 2)).map(worthOf);
  const values = [...column(points, 1), ...near, ...limits(data.metric), data.baseline];
  const axis = { ...around(values, data.window.log), label: data.metric };
  const chart = (charts.front = new Chart("front-chart", along, axis));
  chart.points = points;
  for (const trial of others) chart.mark(trial.infeasible ? "cross" : "dot", ...place(trial), colours.killed, 3, 0.6);
  const dashed = { width: 1, dash: [5, 4] };
  for (const limit of limits(name)) chart.line([limit, limit], [axis.low, axis.high], chart.ink, dashed);
  for (const limit of limits(data.metric)) chart.line([along.low, along.high], [limit, limit], chart.ink, dashed);
  const fromWorst = points.toReversed();
  if (Object.keys(data.front[0].objectives).length === 1) chart.stairs(column(fromWorst, 0), column(fromWorst, 1), colours.winner);
  for (const point of points) chart.mark("dot", ...point, colours.winner, 4);
  for (const trial of others.filter(TRAITS.baseline)) {
    chart.mark("square", ...place(trial), chart.ink, 4.5);
    chart.write("baseline", chart.x(place(trial)[0]) + 9, chart.y(worthOf(trial)), "left", 80);
  }
  chart.mark("ring", ...points[view.point], chart.ink, 7);
  chart.mark("dot", ...points[view.point], colours.winner, 4);
}

function showPoint(place) {
  const point = data.front[(view.point = place)];
  check(byId("front-points").children[place]);
  scrollListTo(byId("front-points").children[place]);
  byId("front-config").textContent = point.python;
  byId("front-checkpoint").textContent = point.checkpoint?.path ?? "";
  byId("front-unsaved").hidden = Boolean(point.checkpoint);
  byId("front-saved").hidden = document.querySelector("[data-copy=front-checkpoint]").hidden = !point.checkpoint;
  drawFront();
}

// A point is known by its trial and step, so a newer page of the same run keeps it.
function recallFront(id, against) {
  if (!byId("front-chart")) return;
  byId("front-axis").selectedIndex = Math.max([...byId("front-axis").options].findIndex((option) => option.value === against), 0);
  showPoint(Math.max(data.front.findIndex((point) => point.id === id), 0));
}

function choosePoint(place) {
  showPoint(place);
  remember("replaceState");
}

if (byId("front-chart")) {
  const labels = [...byId("front-points").children];
  byId("front-points").onchange = (event) => choosePoint(labels.indexOf(event.target.parentElement));
  byId("front-axis").onchange = () => choosePoint(view.point);
  byId("front-chart").onclick = (event) => {
    const { points } = charts.front;
    const found = charts.front.nearest(event, points, ([x, y]) => [[x], [y]]);
    if (found) choosePoint(points.indexOf(found));
  };
}
