// A list of rows of one height, of which only those in sight exist.
import { h } from "./dom.js";
import { isRestoring } from "./place.js";

const SPARE_ROWS = 6;

/** `rowAt(index)` makes a row. The height of a row is the style's `--row`. */
export function longList(label, rowAt) {
  const rows = new Map();
  const sheet = h(".sheet");
  const element = h(".long-list", { role: "listbox", tabindex: 0, "aria-label": label, onscroll: draw }, sheet);
  let length = 0;
  let selected = -1;
  let height = 0;

  function draw() {
    if (!height) return;
    sheet.style.height = `${length * height}px`;
    const first = Math.max(0, Math.floor(element.scrollTop / height) - SPARE_ROWS);
    const last = Math.min(length, Math.ceil((element.scrollTop + element.clientHeight) / height) + SPARE_ROWS);
    for (const [index, row] of rows) {
      if (index >= first && index < last) continue;
      row.remove();
      rows.delete(index);
    }
    for (let index = last - 1; index >= first; index--) {
      if (!rows.has(index)) add(index);
      rows.get(index).setAttribute("aria-selected", String(index === selected));
    }
  }

  function add(index) {
    const row = rowAt(index);
    Object.assign(row, {
      id: `row-${index}`,
      role: "option",
      tabIndex: -1,
      ariaPosInSet: index + 1,
      ariaSetSize: length,
    });
    row.style.top = `calc(${index} * var(--row))`;
    sheet.insertBefore(row, rows.get(index + 1) ?? null);
    rows.set(index, row);
  }

  function select(index) {
    selected = index;
    element.setAttribute("aria-activedescendant", `row-${index}`);
    const [top, room] = [index * height - element.scrollTop, element.clientHeight - height];
    if (top < -height || top > room + height) element.scrollTop += top - room / 2;
    else if (top < 0 || top > room) element.scrollTop += top < 0 ? top : top - room;
    draw();
  }

  new ResizeObserver(() => {
    const isFirst = !height;
    height = parseFloat(getComputedStyle(element).getPropertyValue("--row")) || 0;
    draw();
    if (isFirst && selected >= 0 && !isRestoring()) select(selected);
  }).observe(element);

  function reset(newLength) {
    length = newLength;
    rows.clear();
    sheet.replaceChildren();
    draw();
  }

  return { element, select, reset };
}
