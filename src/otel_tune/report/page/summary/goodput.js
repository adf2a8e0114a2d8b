// How much of what trials reserved did useful work, and where the rest went.

import { narrowBy } from "../find/bar.js";
import { byId, element, fill, link, reveal } from "../kit/dom.js";
import { legendEntry, shareBar } from "../kit/parts.js";

/** @type {Record<string, string>} The filters for the trials behind a loss. */
const TERMS = { stalled: "is=stalled", failed: "error=*", diverged: "is=diverged" };

/** @param {Store} store */
export function showGoodput(store) {
  const { goodput } = store.run;
  if (!goodput) return;
  const [useful, ...losses] = goodput.parts;
  /** @param {GoodputPart} part */
  const entry = ({ use, title, percent }) => {
    const show = () => {
      narrowBy(store, TERMS[use]);
      reveal("timeline");
    };
    const text = `${title} ${percent}%`;
    return legendEntry(use, TERMS[use] ? link(text, show, { title: "Show these trials" }) : text);
  };
  const listed = [useful, ...losses.filter(({ percent }) => percent)];
  const description = listed.map(({ title, percent }) => `${percent}% ${title}`).join(", ");
  fill(
    byId("goodput"),
    element(
      "p.aside",
      {},
      element("b", {}, `Goodput is ${useful.percent}%`),
      ` of ${goodput.whole}`,
    ),
    shareBar(
      goodput.parts.map(({ use, share }) => [use, share, 0]),
      { labelled: false, description },
    ),
    element("ul.legend", {}, listed.map(entry)),
  ).hidden = false;
}
