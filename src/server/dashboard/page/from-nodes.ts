// For the panels whose data the server gets from the nodes.
import type { FromNodes } from '../../../coordinator/tap-queries.js';
import type { Answer } from './api.js';
import { type Child, h } from './dom.js';

const MAX_NAMED = 5;

/** Says why an answer is absent or incomplete, if it is. */
export function caveatOf({ value, error }: Answer<FromNodes<unknown>>): Child {
  if (error) return h('p.alarming', {}, `Cannot ask the nodes: ${error.message}`);
  const missing = value?.missing ?? [];
  if (missing.length === 0) return null;
  const others = missing.length > MAX_NAMED ? ` and ${missing.length - MAX_NAMED} more` : '';
  return h(
    'p.alarming',
    {},
    `No answer from ${missing.slice(0, MAX_NAMED).join(', ')}${others}, so this may be incomplete.`,
  );
}
