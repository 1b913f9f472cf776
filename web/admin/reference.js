// The API's reference, drawn from its OpenAPI description.
import {get} from '../core/api.js';
import {listed, roleText} from '../core/format.js';
import {t} from '../core/language.js';
import {fill, h} from '../ui/dom.js';
import {aside, card, empty, facts, heading, input, link} from '../ui/widgets.js';

const DEEPEST = 3; // levels of a schema that are spelt out, which also ends any cycle

/** @param {Row} description @param {Row} value @returns {Row} */
const resolve = (description, value) =>
  value.$ref
    ? value.$ref
        .split('/')
        .slice(1)
        .reduce((/** @type {Row} */ at, /** @type {string} */ key) => at[key], description)
    : value;

/** @param {Row} description @param {Row} given @param {number} depth @returns {Child} */
function schemaView(description, given, depth = 0) {
  const schema = resolve(description, given);
  const parts = schema.allOf ?? schema.oneOf ?? (schema.items && [schema.items]) ?? [];
  const kind = schema.enum?.join(' | ') ?? schema.const ?? [schema.type ?? []].flat().join(' | ');
  return [
    kind ? h('span', 'muted', `${kind} `) : null,
    schema.description,
    depth < DEEPEST && [
      parts.map((/** @type {Row} */ part) => schemaView(description, part, depth + 1)),
      schema.properties &&
        facts(
          Object.entries(schema.properties).map(([name, member]) => [
            h('code', '', name, schema.required?.includes(name) && ' *'),
            schemaView(description, member, depth + 1),
          ]),
        ),
    ],
  ];
}

/** @param {Row} description @param {Row} operation */
function details(description, operation) {
  /** @param {Row} given a body or a response */
  const content = (given) => {
    const {description: text, content: types = {}} = resolve(description, given);
    return [
      text,
      Object.entries(types).map(([type, {schema = {}}]) =>
        h('div', '', aside(type), schemaView(description, schema)),
      ),
    ];
  };
  /** @type {Row[]} */
  const parameters = operation.parameters.map((/** @type {Row} */ entry) =>
    resolve(description, entry),
  );
  const roles =
    operation.security?.length === 0
      ? t('无需令牌', 'No token is needed')
      : listed(operation['x-roles'].map(roleText));
  return facts([
    [t('说明', 'About'), operation.description],
    [t('角色', 'Roles'), roles],
    [
      t('参数', 'Parameters'),
      parameters.length > 0 &&
        facts(
          parameters.map((entry) => [
            h('code', '', entry.name, entry.required && ' *'),
            [schemaView(description, entry.schema ?? {}), entry.description],
          ]),
        ),
    ],
    [t('请求体', 'Body'), operation.requestBody && content(operation.requestBody)],
    ...Object.entries(operation.responses)
      .filter(([status]) => status !== 'default')
      .map(([status, response]) => [status, content(response)]),
  ]);
}

/** @param {Row} description @param {Row} operation */
function operationView(description, operation) {
  const view = h(
    'details',
    'operation',
    h(
      'summary',
      '',
      h('span', 'badge plain', operation.method),
      h('code', '', operation.path),
      h('span', 'muted', operation.summary),
    ),
  );
  view.addEventListener('toggle', () => view.append(details(description, operation)), {once: true});
  return view;
}

export async function referencePage() {
  const description = await get('/openapi.json');
  const operations = Object.entries(description.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      path,
      method: method.toUpperCase(),
    })),
  );
  const list = h('div');
  /** @param {string} text */
  function show(text) {
    const found = operations.filter(({method, path, summary}) =>
      `${method} ${path} ${summary}`.toLowerCase().includes(text.toLowerCase()),
    );
    const groups = [...new Set(found.map(({tags}) => tags?.[0]))].map((tag) =>
      card(
        tag,
        found
          .filter(({tags}) => tags?.[0] === tag)
          .map((operation) => operationView(description, operation)),
      ),
    );
    fill(list, groups.length ? groups : card(null, empty(t('没有匹配的接口', 'No route matches'))));
  }
  const hint = t('筛选接口', 'Filter the routes');
  const filter = input({
    type: 'search',
    placeholder: hint,
    'aria-label': hint,
    oninput: () => show(filter.value),
  });
  show('');
  return [
    heading(
      t('API 参考', 'API reference'),
      [`suifang ${description.info.version} · `, link('openapi.json', '/openapi.json')],
      filter,
    ),
    list,
  ];
}
