// The trial search: states, comparisons such as `lr<0.01`, a trial's number, and any other words.

const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
};
const TRAITS = {
  feasible: (trial) => trial.best !== null && !trial.infeasible,
  infeasible: (trial) => trial.infeasible,
  baseline: (trial) => trial.index === data.baselineTrial,
  winner: (trial) => trial.index === data.winner,
  ...Object.fromEntries(Object.keys(colours).slice(1).map((state) => [state, (trial) => trial.state === state])),
};

function fieldsOf(trial) {
  const results = [[data.metric, trial.best], ["best", trial.best], [data.step, trial.steps.at(-1)]];
  trial.fields ??= new Map([...results, ...trial.metrics, ...trial.config].map(([key, value]) => [key.toLowerCase(), value]));
  return trial.fields;
}

// In full, or by its last part where only one key has that.
function keyNamed(name) {
  const keys = [...new Set(trials.flatMap((trial) => [...fieldsOf(trial).keys()]))];
  const found = keys.includes(name) ? [name] : keys.filter((key) => key.split("/").at(-1) === name);
  if (found.length === 1) return found[0];
  throw new Error(found.length ? `${name} may be ${found.join(" or ")}` : `No key is called ${name}. There are ${keys.slice(0, 20).join(", ")}`);
}

function comparison(name, sign, text) {
  const [key, compare] = [keyNamed(name), COMPARISONS[sign.replace("==", "=")]];
  const ordered = /[<>]/.test(sign);
  if (ordered && (text === "" || Number.isNaN(+text))) throw new Error(`${name}${sign} needs a number`);
  return (trial) => {
    const value = fieldsOf(trial).get(key);
    if (typeof value !== "number") return !ordered && compare(figure(value).toLowerCase(), text);
    // A value may be typed as the page shows it, rounded.
    return compare(!ordered && +figure(value) === +text ? +text : value, +text);
  };
}

function hasWord(word) {
  const whole = new RegExp(`(^|\\D)0*${+word}(\\D|$)`);
  return (trial) => {
    if (/^\d+$/.test(word)) return whole.test(trial.name);
    trial.text ??= [trial.name, trial.story, ...[...trial.config].flat().map(figure)].join("\n").toLowerCase();
    return trial.text.includes(word);
  };
}

// The tests that a trial must all pass. It throws where the query cannot be understood.
function parseSearch(query) {
  const text = query.toLowerCase().trim().replace(/\s*([<>!=]=|[<>=])\s*/g, "$1");
  if (trials.some((trial) => trial.name.toLowerCase() === text)) return [(trial) => trial.name.toLowerCase() === text];
  const spaced = [...new Set([data.metric, ...trials.flatMap((trial) => [...fieldsOf(trial).keys()])])].filter((key) => key.includes(" "));
  const joined = ["never started", ...spaced].reduce((all, key) => all.replaceAll(key.toLowerCase(), (own) => own.replaceAll(" ", "\0")), text);
  return joined.replace(/\btrial\s+(?=\d)/g, "").split(/\s+/).filter(Boolean).map((term) => {
    const word = term.replaceAll("\0", " ");
    const [, name, sign, value] = word.match(/^(.+?)([<>!=]=|[<>=])(.*)$/) ?? [];
    if (sign) return comparison(name, sign, value);
    return Object.hasOwn(TRAITS, word) ? TRAITS[word] : hasWord(word);
  });
}
