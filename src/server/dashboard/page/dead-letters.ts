// Dead letters: their groups, one group's letters, and one letter whole. Each can be replayed or purged.
import type { ReplayOutcome } from '../../../protocol/control.js';
import type { LetterGroup } from '../../../stores/checkpoints/letter-groups.js';
import type { LetterFilter } from '../../../stores/checkpoints/letter-reader.js';
import type { GroupPage, LetterPage, ShownLetter } from '../../http/dead-letters.js';
import { hrefTo, hrefToStep, param, setParams } from './address.js';
import { Polled, type RequestError } from './api.js';
import { sendCommand } from './commands.js';
import { type Child, h, patch } from './dom.js';
import { count, moment, payload, plural, size } from './format.js';
import { type Panel, redraw, scroller, section } from './panel.js';

/** What a button acts on. It is stored in the button, so a click acts on what was shown. */
interface Selection {
  filter: LetterFilter;
  count: number;
  about: string;
}

const groups = new Polled<GroupPage>(2_500);
const letters = new Polled<LetterPage>(2_500);
/** A letter never changes. */
const opened = new Polled<ShownLetter>(60_000);
const total = h('span.faint.grow');
const outcome = h('div', { id: 'outcome', role: 'status' });
const body = h('div', { id: 'dead-letters' });
let tokenFile = '';
let isSending = false;

const lettersText = (amount: number): string => plural(amount, 'dead letter');
const idOf = ({ step, kind }: LetterGroup): string => `${step} ${kind}`;

function actions(selection: Selection): Element {
  const button = (verb: string): Element =>
    h(
      'button',
      { type: 'button', name: verb, value: JSON.stringify(selection), 'aria-disabled': isSending && 'true' },
      selection.count > 1 ? `${verb} ${count(selection.count)}` : verb,
    );
  return h('p.actions', {}, button('Replay'), button('Purge'));
}

async function act(verb: string, { filter, count, about }: Selection): Promise<void> {
  const isPurge = verb === 'Purge';
  const say = (tone: string, ...lines: string[]): void =>
    patch(
      outcome,
      h(
        'div.notice',
        { class: tone },
        lines.map((line) => h('p', {}, line)),
      ),
    );
  const command = {
    name: isPurge ? 'purgeLetters' : 'replayLetters',
    argument: filter,
    verb,
    question: `${verb} ${lettersText(count)}?`,
    warning: isPurge ? `${about}. A purge cannot be undone.` : undefined,
    tokenFile,
  };
  isSending = true;
  try {
    const result = await sendCommand<ReplayOutcome | { purged: number }>(command, () =>
      say('info', 'Waiting for the server…'),
    );
    if (!result) patch(outcome);
    else if ('purged' in result) say('good', `Purged ${lettersText(result.purged)}.`);
    else {
      const stayed = result.left.map(({ count, reason }) => `${lettersText(count)} stayed: ${reason}`);
      const done = `Replayed ${lettersText(result.replayed)}. Any that are rejected again are listed anew.`;
      say(stayed.length > 0 ? 'warn' : 'good', done, ...stayed);
    }
    if (result) setParams({ letter: '', before: '' });
  } catch (error) {
    say('bad', `${verb} failed: ${(error as RequestError).message}`);
  }
  isSending = false;
  groups.refresh();
  letters.refresh();
  outcome.scrollIntoView({ block: 'nearest' });
}

body.addEventListener('click', ({ target }) => {
  if (!(target instanceof HTMLButtonElement) || isSending) return;
  void act(target.name, JSON.parse(target.value) as Selection);
  redraw();
});

function wholeLetter(id: number): Child {
  const { value, error } = opened.get(`api/dead-letters/${id}`);
  if (!value) return error && h('p.alarming', {}, error.message);
  const shown = atob(value.payload).length;
  return [
    scroller('pre.payload', 'Payload', payload(value.payload)),
    h(
      'p.pages',
      {},
      shown < value.bytes && h('span.faint', {}, `The first ${size(shown)} are shown.`),
      h('a', { href: `api/dead-letters/${id}/payload`, download: '' }, 'Download'),
    ),
    actions({ filter: { ids: [id] }, count: 1, about: `${value.step}: ${value.reason}` }),
  ];
}

function letterRow(letter: ShownLetter, firstId: number, now: number): Element {
  const { id, time, reason, topic, key, bytes } = letter;
  const isOpen = param('letter') === String(id);
  // Opening a letter pins its page, so that newer ones do not push it away.
  const href = hrefTo(isOpen ? { letter: '' } : { letter: String(id), before: String(firstId + 1) });
  return h(
    'li',
    {},
    h('p', {}, h('a', { href, 'aria-expanded': String(isOpen) }, reason)),
    h('p.faint', {}, [moment(time, now), topic, key, size(bytes), `id ${id}`].filter(Boolean).join(' · ')),
    isOpen ? wholeLetter(id) : bytes > 0 && h('code.payload.clip', {}, payload(letter.payload)),
  );
}

function lettersOf({ step, kind }: LetterGroup, now: number): Child {
  const before = param('before') || undefined;
  const { value, error } = letters.get('api/dead-letters', { step, kind, before });
  if (!value) return error && h('p.alarming', {}, error.message);
  return [
    h(
      'ol.letters',
      {},
      value.letters.map((letter) => letterRow(letter, value.letters[0]!.id, now)),
    ),
    h(
      'p.pages',
      {},
      before && h('a', { href: hrefTo({ before: '' }) }, 'Newest'),
      value.hasMore && h('a', { href: hrefTo({ before: String(value.letters.at(-1)!.id) }) }, 'Older'),
    ),
  ];
}

function groupRow(group: LetterGroup, now: number): Element {
  const { step, kind, since, newest } = group;
  const isOpen = param('group') === idOf(group);
  const href = hrefTo({ group: isOpen ? '' : idOf(group), before: '', letter: '' });
  const span = [...new Set([moment(since, now), moment(newest.time, now)])].join(' to ');
  return h(
    'li.group',
    {},
    h(
      'div.head',
      {},
      h('span.badge.warn', {}, count(group.count)),
      h(
        'div.grow',
        {},
        h('a', { href, 'aria-expanded': String(isOpen) }, h('strong', {}, newest.reason)),
        h('p.faint', {}, h('a', { href: hrefToStep(step) }, step), ` · ${span}`),
      ),
      actions({
        filter: { steps: [step], kind, lastId: newest.id },
        count: group.count,
        about: `${step}: ${newest.reason}`,
      }),
    ),
    isOpen && lettersOf(group, now),
  );
}

export const deadLetters: Panel = {
  element: section('section.card', 'Dead letters', total, outcome, body),
  show({ time, deadLetters: { evicted } }) {
    const offset = param('groups') || undefined;
    const { value, error } = groups.get('api/dead-letters/groups', { offset });
    if (!value) return void (error && patch(body, h('p.alarming', {}, error.message)));
    ({ tokenFile } = value);
    const lost = evicted > 0 ? ` · ${count(evicted)} older ones were deleted at the cap` : '';
    patch(total, value.count > 0 && `${count(value.count)} in ${plural(value.groupCount, 'group')}`, lost);
    patch(
      body,
      value.count > 0
        ? h(
            'ol',
            {},
            value.groups.map((group) => groupRow(group, time)),
          )
        : h(
            'p.empty',
            {},
            'There are none. Input that a step cannot use will be listed here, with the cause.',
          ),
      h(
        'p.pages',
        {},
        offset && h('a', { href: hrefTo({ groups: '' }) }, 'First page'),
        value.next !== undefined && h('a', { href: hrefTo({ groups: String(value.next) }) }, 'Next page'),
      ),
    );
  },
};
