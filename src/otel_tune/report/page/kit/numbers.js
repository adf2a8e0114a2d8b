// Sums and searches. None spreads an array into arguments, which fails on a long one.

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number[]} values */
export const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

/** @param {number[]} values */
export const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

/** @param {number[]} sorted */
export const median = (sorted) =>
  (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;

/** @template Item @param {Item[]} items @param {number} most With the first and the last. */
export function evenly(items, most) {
  if (items.length <= most) return items;
  const step = (items.length - 1) / (most - 1);
  return Array.from({ length: most }, (_, i) => items[Math.round(i * step)]);
}

/** @template Key @param {Map<Key, number>} sums @param {Key} key @param {number} amount */
export const addTo = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount);

/** @template Key @param {Iterable<[Key, number]>} sums Not empty. */
export const heaviest = (sums) => [...sums].reduce((a, b) => (b[1] > a[1] ? b : a))[0];

/** @template Item, Key @param {Item[]} items @param {(item: Item) => Key} keyOf */
export function groupBy(items, keyOf) {
  /** @type {Map<Key, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/**
 * The index of the first that ends after `time`.
 * @param {Stretch[]} stretches In order.
 * @param {number} time
 */
export function firstAfter(stretches, time) {
  let [low, high] = [0, stretches.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stretches[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @template {Stretch} Item @param {Item[]} stretches In order. @param {number} time */
export function stretchAt(stretches, time) {
  const found = stretches[firstAfter(stretches, time)];
  return found?.start <= time ? found : undefined;
}

/** @param {Stretch} a @param {Stretch} b */
export const overlap = (a, b) => Math.max(0, Math.min(a.end, b.end) - Math.max(a.start, b.start));
