// What a node can tell of the tuples that have passed through it. It sends none of this unless it is asked.
// Times are arrival times, on the cluster's clock.

export type FieldValue = number | string | boolean | null;

export interface SensorField {
  name: string;
  value: FieldValue;
  unit?: string;
  heardAt: number;
}

export interface Sensor {
  name: string;
  heardAt: number;
  /** By name. */
  fields: SensorField[];
  /** There are more fields than these. */
  hasMoreFields: boolean;
}

/** Names that contain `search`, in any case, and sort after `after`. */
export interface NameQuery {
  search: string;
  after?: string;
  limit: number;
}

export interface SensorPage {
  /** By name. */
  sensors: Sensor[];
  /** How many match the search, on any page. */
  matches: number;
}

export interface TupleSample {
  time: number;
  key: string;
  /** The value as JSON, shortened. */
  json: string;
}

/** Newest first. */
export interface StepSamples {
  input: TupleSample[];
  output: TupleSample[];
}

export interface ResultQuery {
  sink: string;
  /** The quantity to draw. Without one, or if no result has it, a likely one is chosen. */
  measure?: string;
  /** Only keys that contain this, in any case. */
  search: string;
  limit: number;
}

export interface ResultLine {
  key: string;
  times: number[];
  values: number[];
}

export interface ResultLines {
  measures: string[];
  measure?: string;
  /** By key. */
  lines: ResultLine[];
  /** There are results of other keys too. */
  hasMoreKeys: boolean;
}

export interface TapApi {
  findSensors(query: NameQuery): SensorPage;
  /** `fields` selects among the sensor's fields. */
  readSensor(query: { name: string; fields: NameQuery }): Sensor | undefined;
  readSamples(query: { step: string; limit: number }): StepSamples;
  readResults(query: ResultQuery): ResultLines;
}

export const compareNames = (a: string, b: string): number => (a < b ? -1 : +(a > b));

/** Joins what several tables or nodes know of one sensor. The newest value of each field counts. */
export function mergeSensor(parts: Sensor[], maxFields: number): Sensor {
  const oldestFirst = parts.flatMap(({ fields }) => fields).sort((a, b) => a.heardAt - b.heardAt);
  const fields = [...new Map(oldestFirst.map((field) => [field.name, field])).values()];
  return {
    name: parts[0]!.name,
    heardAt: Math.max(...parts.map(({ heardAt }) => heardAt)),
    fields: fields.sort((a, b) => compareNames(a.name, b.name)).slice(0, maxFields),
    hasMoreFields: fields.length > maxFields || parts.some(({ hasMoreFields }) => hasMoreFields),
  };
}

/** How many of its fields a sensor has in a list. */
export const LISTED_FIELDS = 8;
