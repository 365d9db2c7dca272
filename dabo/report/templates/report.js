// The controls. Users' text only ever reaches the page through textContent or a canvas.
// Lists are radio groups, so that arrow keys move within one and Tab leaves it.

const rows = [...byId("trials").children];
const rowOf = new Map(trials.map((trial, i) => [trial, rows[i]]));
rowOf.forEach((row, trial) => (trial.story = row.lastChild.textContent));
const marksOf = (trial) => ["baseline", "infeasible"].filter((trait) => TRAITS[trait](trial)).map((trait) => ` (${trait})`).join("");
const standsForItsRepeats = (trial, i) => trial.configuration === null || trial.configuration !== trials[i - 1]?.configuration;
const leaders = trials.filter((trial, i) => trial.best !== null && standsForItsRepeats(trial, i)).slice(0, 8);
const boxOf = new Map();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function filterTrials() {
  let [tests, fault] = [[], ""];
  try {
    tests = parseSearch(byId("search").value);
  } catch (error) {
    [tests, fault] = [[["", () => false]], error.message];
  }
  if (byId("state").value) tests.push([byId("state").value, TRAITS[byId("state").value]]);
  view.shown = trials.filter((trial) => tests.every(([, test]) => test(trial)));
  const shown = new Set(view.shown);
  rowOf.forEach((row, trial) => (row.hidden = !shown.has(trial)));
  const [unmet] = tests.find(([, test]) => !trials.some(test)) ?? [];
  const why = shown.size || !tests.length ? "" : unmet ? `: none matches ${unmet}` : `: none matches all of ${column(tests, 0).join("; ")}`;
  byId("shown").textContent = fault || `${shown.size} of ${trials.length}${why}`;
}

function check(label) {
  label.parentElement.querySelector(".selected")?.classList.remove("selected");
  label.classList.add("selected");
  label.control.checked = true;
}

// Only the list scrolls: scrollIntoView would move the page under the pointer.
function scrollListTo(label) {
  const [own, frame] = [label, label.parentElement].map((each) => each.getBoundingClientRect());
  if (!label.hidden) label.parentElement.scrollTop += Math.min(own.top - frame.top, Math.max(own.bottom - frame.bottom, 0));
}

function showTrial(trial) {
  check(rowOf.get(trial));
  scrollListTo(rowOf.get(trial));
  if (trial === view.trial) return;
  Object.assign(view, { trial, decision: usualDecision(trial) });
  byId("detail-name").textContent = trial.name;
  byId("detail-story").textContent = trial.story;
  const settings = [...trial.config].map(([key, value]) => element("li", {}, `${key} `, element("b", { className: typeof value === "number" ? "number" : "" }, figure(value))));
  byId("detail-config").replaceChildren(...settings);
  const { decisions, decided } = trial;
  const count = decisions.length < decided ? `${decisions.length} of its ${decided} decisions` : "Its decisions";
  const labels = decisions.map((decision) => {
    const when = decision.step === null ? "" : ` at ${data.step} ${figure(decision.step)}`;
    const radio = element("input", { type: "radio", name: "decision" });
    radio.onchange = () => {
      view.decision = decision;
      check(radio.parentElement);
      drawCurves();
    };
    return element("label", {}, radio, element("b", {}, decision.action + when), `: ${decision.reason}`);
  });
  byId("detail-decisions").hidden = !decided;
  byId("detail-decisions").replaceChildren(element("legend", {}, `${count}. Pick one to see its forecast.`), ...labels);
  if (view.decision) check(labels[decisions.indexOf(view.decision)]);
  byId("detail").scrollTop = 0;
}

function repeatLines(line) {
  const [key, values] = data.repeat;
  const mean = (trial) => (!trial.repeats ? "stopped early" : trial.repeats.includes(null) ? `about ${figure(+trial.mean.toPrecision(3))}` : trial.mean);
  const each = values.slice(0, 20).map((value, i) => line(`${data.metric} on ${key} ${value}`, (trial) => trial.repeats?.[i] ?? "no result"));
  return [line(`mean ${data.metric}`, mean), ...each];
}

function showCompared() {
  const { compared } = view;
  for (const trial of [...leaders, ...compared]) {
    if (boxOf.has(trial)) continue;
    boxOf.set(trial, element("input", { type: "checkbox", onchange: () => toggle(trial) }));
    byId("chosen").append(element("label", {}, boxOf.get(trial), ` ${trial.name}${marksOf(trial)}`));
  }
  boxOf.forEach((box, trial) => (box.checked = compared.includes(trial)));
  byId("compare").checked = compared.includes(view.trial);
  const line = (name, valueOf) => {
    const cells = compared.map((trial) => figure(valueOf(trial)));
    const className = new Set(cells).size === 1 && cells.length > 1 ? "same" : "";
    return element("tr", { className }, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", { className: Number.isNaN(+cell) ? "" : "number" }, cell)));
  };
  const dot = (i) => element("i", { className: "dot", style: `background:${comparedColours[i]}` });
  const heads = compared.map((trial, i) => element("th", { scope: "col" }, dot(i), trial.name + marksOf(trial)));
  const keys = [...new Set(compared.flatMap((trial) => [...trial.config.keys()]))];
  const settings = keys.map((key) => line(key === data.repeat?.[0] ? `${key} of the curve` : key, (trial) => trial.config.get(key)));
  settings.sort((a, b) => a.className.length - b.className.length); // those that differ first
  const results = [...(data.repeat ? repeatLines(line) : [line(`best ${data.metric}`, (trial) => trial.best)]), line(`last ${data.step}`, (trial) => trial.steps.at(-1))];
  trials[0]?.metrics.forEach(([name], i) => results.push(line(name, (trial) => trial.metrics[i][1])));
  byId("compared").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", { scope: "col" }, "Trial"), ...heads)),
    element("tbody", {}, ...results, ...settings),
  );
}

function show(trial) {
  if (trial) showTrial(trial);
  showCompared();
  for (const draw of [drawCompared, drawParallel, drawCurves, drawWorkers]) draw();
}

// The address holds the whole view, so that Back, a reload and a link all bring it back.
function remember(how) {
  const compare = view.compared.map((trial) => trial.index);
  const kept = { trial: view.trial?.index ?? "", compare, search: byId("search").value, state: byId("state").value };
  if (view.point) kept.point = data.front[view.point].id;
  if (byId("front-axis")?.selectedIndex) kept.against = byId("front-axis").value;
  history[how](null, "", `#${new URLSearchParams(kept)}`);
}

function recall() {
  arrows = 0;
  const kept = new URLSearchParams(location.hash.slice(1));
  const named = (name) => kept.get(name)?.split(",").map((index) => trialAt.get(parseInt(index))).filter(Boolean);
  byId("search").value = kept.get("search") ?? "";
  byId("state").value = kept.get("state") ?? "";
  view.compared = (named("compare") ?? leaders.slice(0, 3)).slice(0, comparedColours.length);
  filterTrials();
  show(named("trial")?.[0] ?? trials[0]);
  recallFront(kept.get("point"), kept.get("against"));
}

function select(trial, how = "pushState") {
  if (!trial || trial === view.trial) return;
  if (rowOf.get(trial).hidden) {
    byId("search").value = byId("state").value = "";
    filterTrials();
  }
  show(trial);
  remember(how);
}

function toggle(trial) {
  const others = view.compared.filter((each) => each !== trial);
  const added = trial && others.length === view.compared.length;
  view.compared = added ? [...others.slice(0, comparedColours.length - 1), trial] : others;
  show();
  remember("replaceState");
}

// From a chart that is far from the details. Back then returns to that chart.
function reveal(trial) {
  select(trial);
  if (trial) byId("detail").scrollIntoView({ block: "nearest" });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = async () => {
    const source = byId(button.dataset.copy);
    for (const block of source.matches("pre") ? source.parentElement.querySelectorAll(":scope > pre") : []) block.hidden = block !== source;
    const copied = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
    if (!copied) {
      source.closest("details")?.setAttribute("open", "");
      source.scrollIntoView({ block: "nearest" });
    }
    getSelection().selectAllChildren(source); // shows what was copied, and serves where the clipboard is closed
    const byHand = getSelection().toString() ? "It is selected: press Ctrl+C or ⌘C." : "Select it by hand.";
    const status = button.parentElement.querySelector(".copied");
    status.textContent = copied ? "Copied." : `Could not copy. ${byHand}`;
    button.onblur = () => (status.textContent = "");
  };
}
// A walk through the list with the arrow keys is one step of the browser's history.
let arrows = 0;
byId("trials").onkeydown = (event) => (arrows = event.key.startsWith("Arrow") ? arrows + 1 : 0);
byId("trials").onpointerdown = () => (arrows = 0);
byId("trials").onchange = (event) => select(trials[rows.indexOf(event.target.parentElement)], arrows > 1 ? "replaceState" : "pushState");
byId("search").oninput = byId("state").onchange = () => {
  filterTrials();
  show(view.shown.includes(view.trial) ? view.trial : view.shown[0]);
  remember("replaceState");
};
for (const button of document.querySelectorAll("[data-trial]")) button.onclick = () => reveal(trialAt.get(+button.dataset.trial));
byId("compare").onchange = () => toggle(view.trial);
byId("zoom").onchange = byId("bands").onchange = drawCurves;
const onClick = (id, act) => byId(id)?.addEventListener("click", (event) => act((...what) => charts[id].nearest(event, ...what)));
onClick("curves", (nearest) => select(nearest(view.shown, (trial) => [trial.steps, trial.values])));
onClick("parallel", (nearest) => reveal(nearest(view.shown, charts.parallel.lineOf)));
onClick("workers", (nearest) => reveal(trialAt.get(nearest(data.stints, charts.workers.lineOf)?.[0])));
onClick("checks", (nearest) => reveal(trialAt.get(nearest(data.checks, (own) => [[own[4]], [own[2]]])?.[0])));

const drawOthers = () => [drawProgress, drawPolicy, drawChecks].forEach((draw) => draw());
window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  show();
  drawOthers();
  drawFront();
};
byId("search").placeholder = exampleSearch();
window.onpopstate = recall;
recall();
drawOthers();
