import { isObject, type JsonObject } from '../../formats/values.js';

/** A copy that shares no memory with `text`. In V8, a slice would keep the whole payload that it was cut from. */
export const detached = (text: string): string => JSON.parse(JSON.stringify(text)) as string;

/** Not bytes or samples, whose every element would count as a property. */
export const isRecord = (value: unknown): value is JsonObject =>
  isObject(value) && !ArrayBuffer.isView(value);
