// The rows of all runs, and an index of their words. They arrive in batches, and are kept while the page is open.
import { reload } from "./documents.js";
import { pulse } from "./pulse.js";

export const allRuns = { rows: [], problems: [], done: false };
// As in `runs.py`, which sends each run's distinct words.
const BETWEEN_WORDS = /[\s"'`,;:(){}[\]<>\\]+/;
const FETCHED_SINGLY = 50;
const rowsByKey = new Map();
const rowsByWord = new Map();
let vocabulary = null;
let nextBatch = 0;
let versionRead = null;
let watcher = null;
let isReading = false;

/** Reading goes on while `element` is on the page, so that it does not slow a run that was opened meanwhile. */
export function watchRuns(element, onBatch) {
  watcher = { element, onBatch };
  onBatch();
  readRuns();
}

export async function readRuns() {
  if (isReading || (allRuns.done && versionRead === pulse.version)) return;
  isReading = true;
  try {
    do {
      await (allRuns.done ? readChanges() : readBatch());
      watcher.onBatch();
    } while (!(allRuns.done && versionRead === pulse.version) && watcher.element.isConnected);
  } catch {
    // The server has stopped, which the page says at its top.
  }
  isReading = false;
}

/** The rows that have each word of the search somewhere in one of theirs. Null for an empty search. */
export function rowsFound(search = "") {
  const sought = search.toLowerCase().split(BETWEEN_WORDS).filter(Boolean);
  return sought.map(rowsWith).reduce((all, some) => new Set([...(all ?? some)].filter((row) => some.has(row))), null);
}

function rowsWith(part) {
  vocabulary ??= `\n${[...rowsByWord.keys()].join("\n")}\n`;
  const found = new Set();
  for (let at = vocabulary.indexOf(part); at >= 0; at = vocabulary.indexOf(part, at)) {
    const word = vocabulary.slice(vocabulary.lastIndexOf("\n", at) + 1, (at = vocabulary.indexOf("\n", at)));
    for (const row of rowsByWord.get(word)) found.add(row);
  }
  return found;
}

async function readBatch() {
  if (nextBatch === 0) versionRead = pulse.version;
  const batch = await reload(`runs/${nextBatch}`);
  batch.rows.forEach(enterRow);
  nextBatch = batch.next;
  Object.assign(allRuns, { rows: [...rowsByKey.values()], problems: batch.problems, done: nextBatch === null });
}

async function readChanges() {
  versionRead = pulse.version;
  const { stamps, problems } = await reload("stamps");
  const changed = stamps.filter(([key, stamp]) => rowsByKey.get(key)?.stamp !== stamp);
  if (changed.length > FETCHED_SINGLY) {
    for (const kept of [rowsByKey, rowsByWord]) kept.clear();
    [allRuns.done, nextBatch, vocabulary] = [false, 0, null];
    return;
  }
  for (const [key] of changed) enterRow(await reload(`row/${key}`));
  const rows = stamps.map(([key]) => rowsByKey.get(key)).filter(Boolean);
  Object.assign(allRuns, { rows, problems });
}

function enterRow(given) {
  if (!given) return;
  const { words = "", ...row } = given;
  rowsByKey.set(row.key, row);
  vocabulary = null;
  for (const word of words.split(" ")) rowsByWord.get(word)?.push(row) ?? rowsByWord.set(word, [row]);
}
