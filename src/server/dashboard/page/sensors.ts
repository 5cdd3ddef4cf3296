// The list of sensors, and one sensor with its fields and a live chart. One of the two is in sight at a time.
import type { FromNodes, SensorList } from '../../../coordinator/tap-queries.js';
import type { Sensor, SensorField } from '../../../protocol/taps.js';
import { hrefTo, param, searchBox, setParams } from './address.js';
import { Polled } from './api.js';
import { type Child, h, patch } from './dom.js';
import { age, moment, plural, withUnit } from './format.js';
import { caveatOf } from './from-nodes.js';
import { type Line, LineChart } from './line-chart.js';
import { type Panel, section } from './panel.js';

const MAX_POINTS = 600;
/** Enough digits for a position or a meter's count, and too few to show the rounding of a float. */
const precise = new Intl.NumberFormat('en', { maximumSignificantDigits: 15 });

const valueOf = ({ value, unit }: SensorField): string =>
  withUnit(typeof value === 'number' ? precise.format(value) : String(value), unit);

const ago = (time: number, now: number): Element =>
  h('time.faint', { datetime: new Date(time).toISOString() }, `${age(now - time)} ago`);

/** A search box above a list with pages. `after` is the parameter that holds the last name of the page before. */
function pagedSearch(name: string, after: string, label: string) {
  const box = searchBox(name, label, label);
  box.addEventListener('input', () => setParams({ [after]: '' }));
  return {
    box,
    query: () => ({ search: param(name).trim(), after: param(after) || undefined }),
    /** `last` is given if more names follow. */
    links: (last: string | undefined): Child =>
      h(
        'p.pages',
        {},
        param(after) && h('a', { href: hrefTo({ [after]: '' }) }, 'First page'),
        last !== undefined && h('a', { href: hrefTo({ [after]: last }) }, 'Next page'),
      ),
  };
}

function createList(): Panel {
  const polled = new Polled<FromNodes<SensorList>>(1_500);
  const search = pagedSearch('find', 'after', 'Search sensors');
  const [total, body] = [h('span.faint.fill', { role: 'status' }), h('div', { id: 'sensors' })];
  const element = section('section.card', 'Sensors', [total, search.box], body) as HTMLElement;

  function row({ name, heardAt, fields, hasMoreFields }: Sensor, now: number): Element {
    const href = hrefTo({ sensor: name, field: '', fields: '', fieldsAfter: '' });
    const values = fields.map((field) => h('span', {}, `${field.name} `, h('strong', {}, valueOf(field))));
    return h(
      'li',
      {},
      h('a', { href }, name),
      h('p.values.faint', {}, values, hasMoreFields && 'and more'),
      ago(heardAt, now),
    );
  }

  return {
    element,
    show({ time }) {
      element.hidden = param('sensor') !== '';
      if (element.hidden) return;
      const query = search.query();
      const answer = polled.get('api/sensors', query);
      if (!answer.value) return void (answer.error && patch(body, caveatOf(answer)));
      const { sensors, matches, isExact, hasMore } = answer.value;
      const none = query.search
        ? 'No sensor has such a name.'
        : 'No sensor has been heard since the nodes started.';
      patch(total, `${isExact ? '' : 'at least '}${plural(matches, 'sensor')}`);
      patch(
        body,
        sensors.length === 0
          ? h('p.empty', {}, none)
          : h(
              'ol.rows',
              {},
              sensors.map((sensor) => row(sensor, time)),
            ),
        search.links(hasMore ? sensors.at(-1)!.name : undefined),
        caveatOf(answer),
      );
    },
  };
}

/** The numbers that the page has seen of one sensor, by field. */
class Trace {
  readonly lines = new Map<string, Line>();

  constructor(readonly sensor: string) {}

  add(fields: SensorField[]): void {
    for (const { name, value, heardAt } of fields) {
      if (typeof value !== 'number' && typeof value !== 'boolean') continue;
      const { times, values } = this.lines.get(name) ?? { times: [], values: [] };
      if (heardAt <= (times.at(-1) ?? -Infinity)) continue;
      this.lines.set(name, {
        name,
        times: [...times, heardAt].slice(-MAX_POINTS),
        values: [...values, +value].slice(-MAX_POINTS),
      });
    }
  }
}

function createDetail(): Panel {
  const polled = new Polled<FromNodes<{ sensor: Sensor | null }>>(500);
  const search = pagedSearch('fields', 'fieldsAfter', 'Search fields');
  const chart = new LineChart();
  const title = h('h2', { tabindex: -1 }) as HTMLElement;
  const [back, heard, body] = [h('p'), h('span.faint.fill'), h('div')];
  const header = h('header', {}, title, heard, search.box);
  const element = h('section.card', { id: 'sensor' }, back, header, chart.element, body) as HTMLElement;
  let trace = new Trace('');

  function row(field: SensorField, charted: string | undefined, now: number): Element {
    const { name } = field;
    const label = trace.lines.has(name)
      ? h('a', { href: hrefTo({ field: name }), 'aria-current': name === charted && 'true' }, name)
      : h('span', {}, name);
    return h('li', {}, label, h('strong', {}, valueOf(field)), ago(field.heardAt, now));
  }

  return {
    element,
    show({ time }) {
      const name = param('sensor');
      element.hidden = name === '';
      if (name !== trace.sensor) {
        trace = new Trace(name);
        patch(title, name);
        for (const part of [heard, body]) patch(part);
        chart.show([]);
        title.focus();
      }
      if (element.hidden) return;
      patch(back, h('a.faint', { href: hrefTo({ sensor: '' }) }, '← All sensors'));
      const answer = polled.get('api/sensor', { name, ...search.query() });
      const sensor = answer.value?.sensor;
      if (sensor === undefined) return void (answer.error && patch(body, caveatOf(answer)));
      if (sensor === null)
        return patch(
          body,
          h('p.empty', {}, 'It has not been heard since the nodes started.'),
          caveatOf(answer),
        );

      trace.add(sensor.fields);
      const line = trace.lines.get(param('field')) ?? [...trace.lines.values()][0];
      chart.show(line ? [line] : []);
      patch(heard, `last heard ${age(time - sensor.heardAt)} ago, at ${moment(sensor.heardAt, time)}`);
      patch(
        body,
        h(
          'ol.rows',
          {},
          sensor.fields.map((field) => row(field, line?.name, time)),
        ),
        sensor.fields.length === 0 && h('p.empty', {}, 'No field has such a name.'),
        search.links(sensor.hasMoreFields ? sensor.fields.at(-1)!.name : undefined),
        line && h('p.note', {}, 'Choose a field to chart it. The chart begins when you open the sensor.'),
        caveatOf(answer),
      );
    },
  };
}

export const sensorList = createList();
export const sensorDetail = createDetail();
