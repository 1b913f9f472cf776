// Listing, making and dropping indexes.
import {get, send} from '../core/api.js';
import {label, say, t} from '../core/language.js';
import {datasetOf, typedDatasets} from '../core/session.js';
import {action, ask} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, badge, button, card, input, labelled, select} from '../ui/widgets.js';

const KINDS = {local: ['本地', 'Local'], global: ['全局', 'Global']};
const POLL_MS = 1000;

/** Commas within brackets belong to an expression. @param {string} [text] */
const terms = (text) => text?.split(/[,，](?![^(]*\))/).map((term) => term.trim()) ?? [];

/** @param {() => void} reload */
const askToCreate = (reload) =>
  ask(
    t('新建索引', 'Create an index'),
    [
      labelled(
        t('名称', 'Name'),
        input({name: 'name', required: true, placeholder: 'by_pressure'}),
      ),
      labelled(
        t('项目', 'Item'),
        select(
          'item',
          typedDatasets().map((set) => [set.name, label(set)]),
        ),
      ),
      labelled(
        t('类型', 'Kind'),
        select(
          'kind',
          Object.keys(KINDS).map((kind) => [kind, say(KINDS, kind)]),
        ),
      ),
      labelled(
        t('索引列', 'Columns'),
        input({name: 'columns', required: true, placeholder: 'method, systolic DESC'}),
      ),
      labelled(t('附带列', 'Included columns'), input({name: 'include', placeholder: 'diastolic'})),
    ],
    ({columns, include, ...rest}) =>
      send('POST', '/v1/indexes', {
        params: {wait: false},
        json: {...rest, columns: terms(columns), include: terms(include)},
      }).then(reload),
    'primary',
  );

/** @param {Row} index */
function stateOf({state, progress, error}) {
  if (state === 'ready') return badge('good', t('可用', 'Ready'));
  if (state === 'building')
    return badge('info', t(`建立中 ${progress}%`, `Building, ${progress}%`));
  return [badge('bad', t('失败', 'Failed')), aside(error)];
}

/** @param {() => void} reload */
export async function indexesView(reload) {
  /** @type {Record<string, Row[]>} */
  const {indexes} = await get('/v1/indexes');
  /** @param {Row} index */
  const actions = ({name}) => {
    const path = `/v1/indexes/${encodeURIComponent(name)}`;
    return [
      action(
        t('重建', 'Rebuild'),
        () => send('POST', `${path}/rebuild`, {params: {wait: false}}).then(reload),
        'small',
      ),
      button(
        t('删除', 'Drop'),
        () =>
          ask(t('删除索引', 'Drop the index'), h('p', '', name), () =>
            send('DELETE', path).then(reload),
          ),
        'small',
      ),
    ];
  };
  const view = card(
    [
      t('索引', 'Indexes'),
      button(t('新建索引', 'Create an index'), () => askToCreate(reload), 'primary'),
    ],
    table(
      [
        column(
          t('名称', 'Name'),
          ({name, kind}) => [h('code', '', name), aside(say(KINDS, kind))],
          'main',
        ),
        column(t('项目', 'Item'), ({item}) => (item ? label(datasetOf(item)) : t('全部', 'All'))),
        column(t('列', 'Columns'), ({columns, include}) => [
          h('code', '', columns.join(', ')),
          include.length > 0 && aside(`+ ${include.join(', ')}`),
        ]),
        column(t('状态', 'State'), stateOf),
        column(
          '',
          (index) => (index.built_in ? aside(t('内置', 'Built in')) : actions(index)),
          'actions',
        ),
      ],
      indexes,
    ),
  );
  if (indexes.some(({state}) => state === 'building'))
    setTimeout(() => view.isConnected && reload(), POLL_MS);
  return view;
}
