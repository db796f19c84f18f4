// Getting a document by name: from the server, or from the rest of this file.

export const served = document.documentElement.dataset.served === "true";
const MOST_REMEMBERED = 40;
const remembered = new Map();

/** Only the latest few are kept, so memory does not grow with a run's length. */
export function load(name) {
  const answer = remembered.get(name) ?? reload(name);
  remembered.delete(name);
  remembered.set(name, answer);
  if (remembered.size > MOST_REMEMBERED) remembered.delete(remembered.keys().next().value);
  answer.catch(() => remembered.delete(name));
  return answer;
}

export const forget = () => remembered.clear();
export const reload = (name) => (served ? fetched(name) : embedded(name));

export async function loadStep(run, index) {
  return (await load(`steps/${run.key}/${Math.floor(index / run.page_size)}`))[index % run.page_size];
}

export async function loadForks(key) {
  if (served) return reload(`forks/${key}`);
  const { roots } = await load("relations");
  return Object.hasOwn(roots, key) ? load(`forks/${roots[key]}`) : [];
}

export async function request(name, options) {
  const response = await fetch(name, options).catch(() => {
    throw new Error("The viewer has stopped, so this page is no longer kept up. Run `symrepl view` again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function fetched(name) {
  const answer = await (await request(name.split("/").map(encodeURIComponent).join("/"))).json();
  if (answer.error) throw new Error(answer.error);
  return answer.document;
}

async function embedded(name) {
  while (!document.getElementById(name) && document.readyState === "loading") {
    await new Promise((resume) => setTimeout(resume, 10));
  }
  const value = document.getElementById(name)?.getAttribute("value");
  if (value == null) throw new Error("This was left out of the file. `symrepl view`, without --out, shows it.");
  if (name.startsWith("image/")) return value;
  const packed = Uint8Array.from(atob(value), (character) => character.charCodeAt(0));
  return new Response(new Response(packed).body.pipeThrough(new DecompressionStream("gzip"))).json();
}
