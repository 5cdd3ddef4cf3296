// Where a bucket is and how to sign for it, from its URL and from the settings that AWS's own tools read.
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { codeOf, FreshetError } from '../../platform/errors.js';

export interface BucketLocation {
  bucket: string;
  /** Empty, or ending in `/`. */
  prefix: string;
  endpoint?: string;
  region?: string;
}

export interface BucketAccess {
  /** The bucket's HTTP address, with no `/` at the end. */
  address: string;
  region: string;
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export const DEFAULT_REGION = 'us-east-1';

/** Reads `s3://BUCKET/PREFIX?endpoint=URL&region=NAME`. */
export function locateBucket(location: string): BucketLocation {
  const url = URL.canParse(location) ? new URL(location) : undefined;
  if (url?.username || url?.password) {
    throw new FreshetError(
      'an s3: URL takes no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY',
    );
  }
  if (!url || !/^[\w.-]{3,255}$/.test(url.host)) {
    throw new FreshetError('an s3: URL is s3://BUCKET/PREFIX, and names its server with ?endpoint=URL');
  }
  const { endpoint, region, ...others } = Object.fromEntries(url.searchParams);
  const [unknown] = Object.keys(others);
  if (unknown) throw new FreshetError(`an s3: URL may set endpoint and region, but not ${unknown}`);
  const folder = decodeURIComponent(url.pathname).split('/').filter(Boolean);
  return { bucket: url.host, prefix: folder.map((part) => `${part}/`).join(''), endpoint, region };
}

/** Reads the files afresh, so that rotated credentials take effect without a restart. */
export async function accessTo(location: BucketLocation, env = process.env): Promise<BucketAccess> {
  const profile = env.AWS_PROFILE || 'default';
  const configFile = env.AWS_CONFIG_FILE || join(homedir(), '.aws', 'config');
  const credentialsFile = env.AWS_SHARED_CREDENTIALS_FILE || join(homedir(), '.aws', 'credentials');
  const saved = {
    ...(await readSection(configFile, profile === 'default' ? profile : `profile ${profile}`)),
    ...(await readSection(credentialsFile, profile)),
  };
  const [accessKeyId, secretAccessKey, sessionToken] = env.AWS_ACCESS_KEY_ID
    ? [env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN]
    : [saved.aws_access_key_id, saved.aws_secret_access_key, saved.aws_session_token];
  if (!accessKeyId || !secretAccessKey) {
    throw new FreshetError(
      `no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put [${profile}] in ${credentialsFile}`,
    );
  }
  // `Headers` would refuse these too, but with a message that quotes them.
  if (/[^ -~]/.test(accessKeyId + (sessionToken ?? ''))) {
    throw new FreshetError('the access key or session token holds a character that is not printable ASCII');
  }
  const region =
    location.region || env.AWS_REGION || env.AWS_DEFAULT_REGION || saved.region || DEFAULT_REGION;
  const endpoint = location.endpoint || env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || saved.endpoint_url;
  const address = addressOf(location.bucket, region, endpoint);
  return { address, region, accessKeyId, secretAccessKey, sessionToken };
}

function addressOf(bucket: string, region: string, endpoint: string | undefined): string {
  if (endpoint) {
    if (!/^https?:\/\/[^@]+$/i.test(endpoint) || !URL.canParse(endpoint)) {
      throw new FreshetError('the endpoint must be an http: or https: URL without credentials');
    }
    return `${endpoint.replace(/\/$/, '')}/${bucket}`;
  }
  const host = `s3.${region}.amazonaws.com`;
  // Amazon's wildcard certificate does not cover a bucket name that has a dot.
  return bucket.includes('.') ? `https://${host}/${bucket}` : `https://${bucket}.${host}`;
}

async function readSection(file: string, wanted: string): Promise<Record<string, string>> {
  const text = await readFile(file, 'utf8').catch((error: unknown) => {
    // A hardened service may not look into its home folder at all.
    if (['ENOENT', 'ENOTDIR', 'EACCES'].includes(codeOf(error) ?? '')) return '';
    throw error;
  });
  const settings: Record<string, string> = {};
  let section: string | undefined;
  for (const line of text.split('\n').map((each) => each.trim())) {
    section = /^\[(.*)\]/.exec(line)?.[1]?.trim() ?? section;
    const [, name, value] = /^(\w+)\s*=\s*(.+)$/.exec(line) ?? [];
    if (section === wanted && name && value) settings[name.toLowerCase()] = value;
  }
  return settings;
}
