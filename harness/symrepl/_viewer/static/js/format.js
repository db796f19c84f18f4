// Numbers and times, in words.

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(Math.round(100 * share))}`;
export const pValue = (p) => (p < 0.0001 ? "p < 0.0001" : `p = ${Number(p.toPrecision(2))}`);
export const words = (name) => String(name).replace(/[-_]/g, " ");
export const oneLine = (text, most = 300) =>
  text
    .slice(0, 4 * most)
    .replace(/\s+/g, " ")
    .trim()
    .slice(0, most);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const inDollars = (amount) => `$${amount >= 0.1 ? amount.toFixed(2) : amount.toPrecision(2)}`;
export const spent = (cost) =>
  [counted(cost.calls, "model call"), counted(cost.tokens, "token"), cost.dollars && inDollars(cost.dollars)]
    .filter(Boolean)
    .join(", ");
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  if (seconds < 3600) return `${(seconds / 60).toFixed(1)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

export function moment(secondsSinceEpoch) {
  return new Date(1000 * secondsSinceEpoch).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** The end of an id or path is what tells it from its neighbours. */
export const shortId = (id) => (id.length > 26 ? `…${id.slice(-10)}` : id);
