// Pages through a server with fhir-kit-client, and holds all that it gets to the `fhir` validator.
// Arguments: the base URL and a token. Standard input: a JSON list of more resources to validate.
import {readFileSync} from 'node:fs';

import {Fhir} from 'fhir';
import Client from 'fhir-kit-client';

const [baseUrl, bearerToken] = process.argv.slice(2);
const client = new Client({baseUrl, bearerToken});
const validator = new Fhir();
const faults = [];

function validate(resource) {
  const {messages} = validator.validate(resource, {
    errorOnUnexpected: true,
  });
  faults.push(...messages.filter(({severity}) => ['error', 'fatal'].includes(severity)));
  return resource;
}

async function everyId(resourceType) {
  const ids = [];
  let bundle = await client.search({
    resourceType,
    searchParams: {_count: 3},
  });
  for (; bundle; bundle = await client.nextPage({bundle})) {
    ids.push(...validate(bundle).entry.map(({resource}) => validate(resource).id));
  }
  return ids;
}

JSON.parse(readFileSync(0, 'utf8')).forEach(validate);
validate(await client.capabilityStatement());
const patients = await everyId('Patient');
const observations = await everyId('Observation');
const read = validate(await client.read({resourceType: 'Observation', id: observations[0]}));
const entry = [{resource: read, request: {method: 'POST', url: 'Observation'}}];
const resent = validate(
  await client.transaction({
    body: {resourceType: 'Bundle', type: 'transaction', entry},
  }),
);
const noticesFaults = !validator.validate({...read, status: 'done'}).valid;
process.stdout.write(JSON.stringify({faults, patients, observations, resent, noticesFaults}));
