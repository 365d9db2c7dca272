// The trial search: states, comparisons such as `lr<0.01`, a trial's number, and any other words.

const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};
const STATES = Object.keys(colours).slice(1);
const TRAITS = {
  feasible: (trial) => trial.best !== null && !trial.infeasible,
  infeasible: (trial) => trial.infeasible,
  baseline: (trial) => trial.index === data.baselineTrial,
  winner: (trial) => trial.index === data.winner,
  ...Object.fromEntries(STATES.map((state) => [state, (trial) => trial.state === state])),
};

function fieldsOf(trial) {
  const results = [[data.metric, trial.best], ["best", trial.best], [data.step, trial.steps.at(-1)]];
  if (data.repeat) results.push(["mean", trial.mean]);
  const reported = data.reported.map((name, i) => [name, trial.reported[i]]);
  trial.fields ??= new Map([...reported, ...results, ...trial.metrics, ...trial.config].map(([key, value]) => [key.toLowerCase(), value]));
  return trial.fields;
}

// In full, or by its last part where only one key has that.
function keyNamed(name) {
  const keys = [...new Set(trials.flatMap((trial) => [...fieldsOf(trial).keys()]))];
  const found = keys.includes(name) ? [name] : keys.filter((key) => key.split("/").at(-1) === name);
  if (found.length === 1) return found[0];
  throw new Error(found.length ? `${name} may be ${found.join(" or ")}` : `No key is called ${name}. There are ${keys.slice(0, 20).join(", ")}`);
}

// The page writes 1,000 for a thousand. Any other single comma is a decimal one.
function numberIn(text) {
  const grouped = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text);
  return text === "" ? NaN : +(grouped ? text.replaceAll(",", "") : text.replace(",", "."));
}

function comparison(name, sign, text) {
  const key = keyNamed(name);
  const valueOf = (trial) => fieldsOf(trial).get(key);
  if (sign in COMPARISONS) {
    if (Number.isNaN(numberIn(text))) throw new Error(`${name}${sign} needs a number`);
    return (trial) => typeof valueOf(trial) === "number" && COMPARISONS[sign](valueOf(trial), numberIn(text));
  }
  // A number may be typed as the page shows it, rounded.
  const equals = (value, typed) => (typeof value === "number" ? [value, +figure(value)].includes(numberIn(typed)) : figure(value).toLowerCase() === typed);
  const options = trials.some((trial) => equals(valueOf(trial), text)) ? [text] : text.split(",");
  return (trial) => options.some((option) => equals(valueOf(trial), option)) !== (sign === "!=");
}

function hasWord(word) {
  const whole = new RegExp(`(^|\\D)0*${+word}(\\D|$)`);
  return (trial) => {
    if (/^\d+$/.test(word)) return whole.test(trial.name);
    trial.text ??= [trial.name, trial.story, ...[...trial.config].flat().map(figure)].join("\n").toLowerCase();
    return trial.text.includes(word);
  };
}

// Spaces and commas part terms, but a comparison keeps the commas of its number or list of values.
function termsOf(text) {
  const spaced = [...new Set(trials.flatMap((trial) => [...fieldsOf(trial).keys()]))].filter((key) => /[ ,]/.test(key));
  const shielded = (own) => own.replaceAll(" ", "\0").replaceAll(",", "\x01");
  const joined = ["never started", ...spaced].reduce((all, key) => all.replaceAll(key, shielded), text);
  const terms = [];
  for (const [, gap, word] of joined.replace(/\btrials?\s+(?=\d)/g, "").matchAll(/([\s,;]*)([^\s,;]+)/g)) {
    const isValue = !/[<>=]/.test(word) && !Object.hasOwn(TRAITS, word.replaceAll("\0", " "));
    const last = terms.at(-1) ?? "";
    const goesOn = /[<>]/.test(last) ? gap === "," && /^\d/.test(word) : last.includes("=") && gap.includes(",");
    terms.push(isValue && goesOn ? `${terms.pop()},${word}` : word);
  }
  return terms.map((term) => term.replaceAll("\0", " ").replaceAll("\x01", ","));
}

// The tests that a trial must all pass, by their text. It throws where the query cannot be understood.
function parseSearch(query) {
  const text = query.toLowerCase().trim().replace(/\s*([<>!=]=|[<>=])\s*/g, "$1");
  const isNamed = (trial) => trial.name.toLowerCase() === text;
  if (trials.some(isNamed)) return [[text, isNamed]];
  // No trial has two states or two numbers, so several of those are alternatives.
  const groups = new Map();
  for (const term of termsOf(text)) {
    const [, name, sign, value] = term.match(/^(.+?)([<>!=]=|[<>=])(.*)$/) ?? [];
    const test = sign ? comparison(name, sign, value) : Object.hasOwn(TRAITS, term) ? TRAITS[term] : hasWord(term);
    const kind = STATES.includes(term) ? "\0state" : /^\d+$/.test(term) ? "\0number" : term;
    groups.set(kind, [...(groups.get(kind) ?? []), [term, test]]);
  }
  return [...groups.values()].map((group) => [column(group, 0).join(" or "), (trial) => group.some(([, test]) => test(trial))]);
}

// A search that finds something in this run.
function exampleSearch() {
  const numbers = (key) => trials.map((trial) => trial.config.get(key)).filter(Number.isFinite).sort((a, b) => a - b);
  const key = data.axes.map((axis) => axis.key).find((each) => /^[\w/.-]{1,24}$/.test(each) && numbers(each).length);
  if (!key) return "Words or a state";
  const middle = numbers(key)[numbers(key).length >> 1];
  const rounded = +middle.toPrecision(2);
  return `Words, a state, or ${key}<=${rounded >= numbers(key)[0] ? rounded : middle}`;
}
