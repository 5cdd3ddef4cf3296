// Looks up a key in a step's state, and offers the keys that begin with what has been typed.
import { hrefTo, param, searchBox } from './address.js';
import { Polled, request, type RequestError, urlOf } from './api.js';
import { type Child, h, patch } from './dom.js';
import { type Panel, redraw, section } from './panel.js';

const MAX_OFFERED = 20;
/** A listing reads through the state, so it waits for a pause in typing, and is repeated seldom. */
const LISTING = { delayMs: 250, everyMs: 10_000, maxPages: 20 };

interface Listing {
  step: string;
  prefix: string;
  keys: string[];
  isWhole: boolean;
  error?: string;
  /** When to list again. */
  dueAt: number;
}

const steps = new Polled<{ steps: string[] }>(10_000);
const entry = new Polled<{ key: string }>(1_500);
const body = h('div', { id: 'key-state' });
const box = searchBox('key', 'Look up a key', 'Look up a key');
const element = section('section.card', 'State', h('div.aside', {}, box), body) as HTMLElement;
let listing: Listing | undefined;

async function list(own: Listing): Promise<void> {
  const keys: string[] = [];
  let cursor: string | undefined;
  try {
    for (
      let pages = 0;
      pages === 0 || (cursor && pages < LISTING.maxPages && keys.length < MAX_OFFERED);
      pages++
    ) {
      if (own !== listing) return;
      const query = { prefix: own.prefix, cursor, limit: MAX_OFFERED - keys.length };
      const page = await request<{ entries: { key: string }[]; cursor?: string }>(
        urlOf(`api/state/${own.step}`, query),
      );
      keys.push(...page.entries.map(({ key }) => key));
      ({ cursor } = page);
    }
    Object.assign(own, { keys: [...new Set(keys)].sort(), isWhole: !cursor, error: undefined });
  } catch (error) {
    own.error = (error as RequestError).message;
  }
  own.dueAt = performance.now() + LISTING.everyMs;
  redraw();
}

function listingOf(step: string, prefix: string): Listing {
  if (listing?.step !== step || listing.prefix !== prefix)
    listing = { step, prefix, keys: [], isWhole: true, dueAt: 0 };
  const own = listing;
  if (performance.now() >= own.dueAt) {
    own.dueAt = Infinity;
    setTimeout(() => void list(own), LISTING.delayMs);
  }
  return own;
}

function stateOf(step: string, key: string, isOffering: boolean): Child {
  const { value, error } = entry.get(`api/state/${step}`, { key });
  if (!error) return value && h('pre.payload', {}, JSON.stringify(value, null, 2));
  if (error.code !== 404) return h('p.alarming', {}, error.message);
  return key !== '' && !isOffering && h('p.empty', {}, 'This key has no state.');
}

export const stepState: Panel = {
  element,
  show() {
    const [step, key] = [param('step'), param('key')];
    element.hidden = !steps.get('api/state').value?.steps.includes(step);
    if (element.hidden) return;
    const { keys, isWhole, error, dueAt } = listingOf(step, key);
    const others = keys.filter((other) => other !== key);
    patch(
      body,
      h(
        'p.choices',
        {},
        others.map((other) => h('a', { href: hrefTo({ key: other }) }, other)),
      ),
      !isWhole && h('p.faint', {}, 'There may be more keys: type the start of one.'),
      error && h('p.alarming', {}, `Cannot list the keys: ${error}`),
      key === '' &&
        keys.length === 0 &&
        !error &&
        dueAt < Infinity &&
        h('p.empty', {}, 'No key has state yet.'),
      stateOf(step, key, others.length > 0),
    );
  },
};
