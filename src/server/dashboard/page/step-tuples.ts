// What has recently gone into a step, and come out of it.
import type { FromNodes } from '../../../coordinator/tap-queries.js';
import type { StepSamples } from '../../../protocol/taps.js';
import { param } from './address.js';
import { Polled } from './api.js';
import { h, patch } from './dom.js';
import { moment } from './format.js';
import { caveatOf } from './from-nodes.js';
import { type Panel, scroller, section } from './panel.js';

const polled = new Polled<FromNodes<StepSamples>>(1_500);

/** `lackedBy` is the kind of step that has no such side. */
function side(name: keyof StepSamples, lackedBy: string): Panel {
  const title = `Recent ${name}`;
  const body = Object.assign(scroller('div.tuples', title), { id: name });
  const element = section(
    'section.card.half',
    title,
    h('p.aside', {}, 'Up to 10 a second'),
    body,
  ) as HTMLElement;
  return {
    element,
    show({ tasks, time: now }) {
      const step = param('step');
      const kind = tasks.find(({ operator }) => operator === step)?.kind;
      element.hidden = kind === undefined || kind === lackedBy;
      if (element.hidden) return;
      const answer = polled.get(`api/samples/${step}`);
      const entries = answer.value?.[name].map(({ time, key, json }) =>
        h(
          'li',
          {},
          h('time.faint', {}, moment(time, now)),
          h('div.grow', {}, key && h('p', {}, key), h('code', {}, json)),
        ),
      );
      patch(
        body,
        caveatOf(answer),
        entries && (entries.length > 0 ? h('ol.entries', {}, entries) : h('p.empty', {}, `No ${name} yet.`)),
      );
    },
  };
}

export const stepInput = side('input', 'source');
export const stepOutput = side('output', 'sink');
