// Mappings that are remembered from imports: the one that an import used, and the list of them.
import {get, send} from '../core/api.js';
import {dotted, listed, valueText, when} from '../core/format.js';
import {label, say, t} from '../core/language.js';
import {href} from '../core/router.js';
import {hospitalName, session} from '../core/session.js';
import {ask} from '../ui/actions.js';
import {h} from '../ui/dom.js';
import {column, table} from '../ui/table.js';
import {aside, button, card, link, notice} from '../ui/widgets.js';
import {anyField, fieldText} from './fields.js';
import {DATE_ORDERS} from './settings.js';

/** @param {[string, any]} constant */
function constantText([name, value]) {
  const item = name === 'item' && session.datasets.find((set) => set.name === value);
  return item ? label(item) : `${fieldText(name)} = ${valueText(anyField(name), value)}`;
}

/** @param {Row} remembered */
const settingsText = ({mapping, unnamed_columns, date_order}) =>
  listed([
    ...Object.entries(mapping.columns).map(
      ([heading, field]) => `${heading} → ${fieldText(field)}`,
    ),
    ...unnamed_columns.map((/** @type {string} */ field) => `… → ${fieldText(field)}`),
    ...Object.keys(mapping.codes).map((name) =>
      t(`${fieldText(name)}的代码`, `codes for ${fieldText(name)}`),
    ),
    ...Object.entries(mapping.constants).map(constantText),
    ...(date_order ? [say(DATE_ORDERS, date_order)] : []),
  ]);

/** @param {Row} remembered */
const sourceLink = (remembered) =>
  link(
    dotted(`#${remembered.import}`, when(remembered.remembered)),
    href(`import/${remembered.import}`),
  );

/** @param {Row} remembered */
export function rememberedNotice(remembered) {
  const omitted = listed(remembered.omitted.map(fieldText));
  return notice(
    'info',
    t('沿用了以前的读取方式', 'Read with a remembered mapping'),
    h('p', '', settingsText(remembered)),
    omitted && h('p', '', t(`未沿用：${omitted}`, `Not remembered: ${omitted}`)),
    sourceLink(remembered),
  );
}

/** @param {Row} remembered @param {() => void} reload */
function forgetButton(remembered, reload) {
  const title = t('不再沿用', 'Forget');
  const warning = t(
    '以后导入同样列名的文件时，需要重新指定。已导入的记录不受影响。',
    'The next file with these headings will need its settings again. Stored records are untouched.',
  );
  const forget = () => send('DELETE', `/v1/mappings/${remembered.id}`).then(reload);
  return button(title, () => ask(title, h('p', '', warning), forget), 'small');
}

/** @param {() => void} reload */
export async function rememberedView(reload) {
  /** @type {Row[]} */
  const mappings = (await get('/v1/mappings')).mappings;
  return (
    mappings.length > 0 &&
    card(
      t('记住的读取方式', 'Remembered mappings'),
      table(
        [
          column(
            t('读取方式', 'Mapping'),
            (each) => [settingsText(each), aside(listed(each.headings))],
            'main',
          ),
          column(t('机构', 'Hospital'), ({hospital}) =>
            hospital ? hospitalName(hospital) : t('见各行', 'Named in each row'),
          ),
          column(t('来自导入', 'From import'), sourceLink),
          column('', (each) => forgetButton(each, reload), 'actions'),
        ],
        mappings.sort((a, b) => b.import - a.import),
      ),
    )
  );
}
