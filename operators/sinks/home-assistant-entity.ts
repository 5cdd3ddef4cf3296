// From a result to an entity of Home Assistant's MQTT discovery. A user's text appears only as a JSON string: topics
// and ids are made of safe characters and a hash, and the one template is fixed.
import { createHash } from 'node:crypto';
import { Rejection, type StepContext } from 'freshet';
import { getOwn, quote } from 'freshet/formats';
import type { Alert } from '../alerts/alert.js';
import type { Reading } from '../reading.js';
import { isRecord, toJson } from './mapping.js';

const MAX_STATE_LENGTH = 255;
/** SenML's units, where Home Assistant spells them otherwise. */
const UNITS = { Cel: '°C', '%RH': '%', '%EL': '%' };
const DEVICE_CLASSES = {
  Cel: 'temperature',
  '°C': 'temperature',
  '°F': 'temperature',
  '%RH': 'humidity',
  '%EL': 'battery',
  dBm: 'signal_strength',
};

export type Shown = (Reading<number | string | boolean | null> & { historical?: boolean }) | Alert<unknown>;

/** Settings of an entity, by Home Assistant's own names. */
export interface EntitySettings {
  name?: string;
  device_class?: string;
  state_class?: string | null;
  unit_of_measurement?: string;
  expire_after?: number;
  device?: { name?: string; manufacturer?: string; model?: string; suggested_area?: string };
  [setting: string]: unknown;
}

export interface EntityUpdate {
  id: string;
  /** Absent for `null`, which does not tell what kind of entity it is. */
  config?: { topic: string; payload: string };
  value: number | string | null;
  /** Absent for an alert, whose events are always in order. */
  time?: number;
}

/** The readable part is for people. The hash keeps different names apart. */
function idOf(readable: string, ...identity: string[]): string {
  const hash = createHash('sha256').update(JSON.stringify(identity)).digest('hex').slice(0, 16);
  return `${readable.replace(/[^a-z\d]+/gi, '_').slice(0, 48)}_${hash}`;
}

/** The topics of one task of the sink. */
export class HomeAssistantTopics {
  readonly status: string;
  readonly availability: string;
  readonly configs: string;
  readonly states: string;

  constructor(discoveryPrefix: string, { topicPrefix, topology, step, onEach, node, instance }: StepContext) {
    const task = idOf(step, step, onEach ? node : '', String(instance));
    const own = `${topicPrefix}freshet/${topology}/home-assistant/${task}`;
    this.status = `${topicPrefix}${discoveryPrefix}/status`;
    this.configs = `${topicPrefix}${discoveryPrefix}/+/${idOf(topology, topology, step)}/+/config`;
    this.availability = `${own}/availability`;
    this.states = `${own}/state/+`;
  }

  config(component: string, id: string): string {
    return this.configs.replace('+', component).replace('+', id);
  }

  state(id: string): string {
    return this.states.replace('+', id);
  }
}

const isAlert = (result: Shown): result is Alert<unknown> => 'alertId' in result;

/** An alert is shown as a reading that is true while it is raised, and is named after its step. */
function asReading({ key, kind, step = kind, state, reading }: Alert<unknown>): Omit<Reading, 'time'> {
  const [sensor = '', ...quantity] = key.split('\0');
  const source = reading as Partial<Reading> | undefined;
  const fields = source?.sensor === sensor ? source.fields : undefined;
  return { sensor, name: [...quantity, step].join(' '), value: state === 'raised', fields };
}

/** Throws `Rejection` for a result that Home Assistant cannot show. */
export function updateOf(
  result: Shown,
  settings: EntitySettings | undefined,
  topics: HomeAssistantTopics,
  context: StepContext,
): EntityUpdate {
  const alert = isRecord(result) && isAlert(result);
  const { sensor, name, value, unit, fields } = alert
    ? asReading(result)
    : { ...(result as Reading<unknown>) };
  if (typeof sensor !== 'string' || typeof name !== 'string') {
    throw new Rejection('expected an alert, or a reading with "sensor", "name" and "value"');
  }
  const { topology, step, onEach, node } = context;
  const site = onEach ? node : '';
  const id = idOf(`${sensor} ${name}`, topology, site, step, sensor, name, alert ? 'alert' : 'reading');
  const time = alert ? undefined : (result as Reading).time;
  const state = stateOf(name, value);
  if (state === null) return { id, value: state, time };

  const config = {
    name,
    ...(alert && { device_class: 'problem' }),
    ...(typeof value === 'number' && {
      state_class: 'measurement',
      unit_of_measurement: unit && (getOwn(UNITS, unit) ?? unit),
      device_class: unit && getOwn(DEVICE_CLASSES, unit),
    }),
    ...settings,
    device: {
      name: fields?.device || sensor || topology,
      ...settings?.device,
      identifiers: [idOf('freshet', topology, site, sensor)],
    },
    unique_id: id,
    state_topic: topics.state(id),
    value_template: '{{ value_json.value }}',
    availability_topic: topics.availability,
    qos: 1,
    origin: { name: 'Freshet' },
  };
  const topic = topics.config(typeof value === 'boolean' ? 'binary_sensor' : 'sensor', id);
  return { id, config: { topic, payload: toJson(config) }, value: state, time };
}

function stateOf(name: string, value: unknown): EntityUpdate['value'] {
  if (value === null) return null;
  if (typeof value === 'boolean') return value ? 'ON' : 'OFF';
  if (typeof value === 'number') return Number.isFinite(value) ? value : null;
  if (typeof value !== 'string')
    throw new Rejection(`the value of ${quote(name)} is no number, text or boolean`);
  if (value.length <= MAX_STATE_LENGTH || [...value].length <= MAX_STATE_LENGTH) return value;
  throw new Rejection(
    `the value of ${quote(name)} is over Home Assistant's limit of ${MAX_STATE_LENGTH} characters`,
  );
}
