// What went wrong, in the reader's language. The API speaks English, and gives stable codes.
import {Problem} from './api.js';
import {unitOf} from './format.js';
import {language, say, t} from './language.js';

const OWN_PROBLEMS = {
  offline: [
    '连接不上服务器，请检查网络后重试。',
    'The server cannot be reached. Check the network, then try again.',
  ],
  machine_token: [
    '血压计或监控系统的令牌不能用于登录。',
    'A device’s or a monitor’s token cannot sign in here.',
  ],
  import_failed: ['导入未能完成。', 'The import could not finish.'],
  superseded: [
    '未保存：这条记录后来已被更正或作废。',
    'Not saved: the record has since been corrected or voided.',
  ],
  no_reason: ['请填写更正原因。', 'Give a reason for the correction.'],
};

/** @type {Record<number, string[]>} */
const STATUSES = {
  400: ['请求有误。', 'The request could not be understood.'],
  401: ['令牌或链接无效、已过期或已撤销。', 'The token or link is unknown, expired or revoked.'],
  403: ['当前账号无权进行此操作。', 'Your role may not do this.'],
  404: ['没有找到，或当前账号无权查看。', 'It does not exist, or you may not see it.'],
  409: ['与已有内容冲突。', 'It conflicts with what is stored.'],
  412: ['这条记录已被修改，请重新打开后再试。', 'The record has changed meanwhile. Open it again.'],
  413: ['内容太大。', 'It is too large.'],
  415: ['不支持这种文件。', 'This kind of file is not accepted.'],
  422: ['填写的内容有误。', 'Something in it is not valid.'],
  429: ['操作太频繁，请稍后再试。', 'Too many requests. Try again shortly.'],
  503: ['服务器正忙，请稍后再试。', 'The server is busy. Try again shortly.'],
  504: ['查询超时，请缩小范围。', 'The query took too long. Narrow it.'],
  507: ['服务器磁盘已满，请联系管理员。', 'The server’s disk is full. Tell an admin.'],
};

/** @type {Record<string, string>} */
const FINDINGS = {
  after_death: '随访日期晚于已登记的死亡日期',
  ambiguous: '可能是一个值，也可能是两个，请分开填写',
  ambiguous_code: '可作多种理解，请写明选项名称',
  ambiguous_date: '无法确定日和月的顺序',
  before_birth: '早于患者的出生日期',
  before_time: '不能早于本次记录的日期',
  cell_count: '这一行的单元格数与表头不符，内容可能错位',
  check_digit: '校验位不符，请与身份证核对',
  clock_reset: '设备的时钟可能被重置过',
  conflict: '同一患者、机构和时间已有不同的记录',
  contradictory: '“无”与其他选项同时被选中',
  contradicts_id: '与身份证号不一致',
  control_character: '含有不可见的控制字符',
  damaged_by_spreadsheet: '号码的末几位已被电子表格改掉，请按文本重新录入',
  details_ignored: '设备不能设置患者的姓名、电话等基本信息，已忽略',
  extra_ignored: '这条记录已经存在，但未识别的列内容不同，保留原有内容',
  differs: '与已保存的记录不同',
  ditto: '不能写“同上”，请填写实际内容',
  doubled: '重复填写，且内容不一致',
  error_cell: '单元格是公式错误',
  example: '这一行标为示例，请删除该行或去掉标记',
  form_code: '1 已按纸质随访表理解为“无”',
  half_pressure: '这次随访只有收缩压或舒张压中的一项',
  in_the_future: '不能晚于今天',
  invalid_id: '不是有效的证件号码',
  misdecoded: '像是乱码，请重新填写；导入文件时请指定编码',
  name_differs: '与该患者已登记的姓名不同',
  no_header: '这一行像是记录，但上方没有可用的表头',
  no_pressure: '这次随访没有血压',
  not_a_date: '不是有效的日期，请写成 2024-03-05',
  not_a_number: '请填写数字',
  not_above: '应高于舒张压，是否填反了？',
  not_yes_or_no: '请填写“有”或“无”',
  out_of_range: '超出可能的范围',
  refused: '该患者的档案已被删除、限制或合并，或记录已达上限，请联系管理员',
  required: '必须填写',
  superseded: '未保存：相同的内容后来已被更正或作废，如需找回请恢复那个版本',
  too_long: '内容太长',
  too_many: '条目太多',
  too_many_cells: '这一行的单元格比表头多',
  unknown_code: '不是可选的值',
  unknown_field: '不是这种记录的字段',
  unknown_item: '不是已知的记录类型',
  unknown_zone: '无法确定所在时区',
  wrong_type: '内容的类型不对',
};

/** @param {Finding} finding @param {Field} [field] */
export function findingText({code, message}, field) {
  if (code === 'out_of_range' && field?.max !== undefined) {
    const {min, max} = field;
    return t(
      `应在 ${min} 至 ${max} ${unitOf(field)} 之间`,
      `must be from ${min} to ${max} ${unitOf(field)}`,
    );
  }
  return language === 'zh' ? (FINDINGS[code] ?? message) : message;
}

/** A plain sentence, and the server's own words. @param {unknown} error */
export function explain(error) {
  if (!(error instanceof Problem)) {
    reportError(error);
    return {summary: t('页面出错了。', 'The page has failed.'), detail: String(error)};
  }
  const {code, detail = '', hint} = error.body;
  const [zh, en] = STATUSES[error.status] ?? ['服务器出错了。', 'The server has failed.'];
  const sentence = detail && `${detail[0].toUpperCase()}${detail.slice(1)}.`;
  return {
    summary: code in OWN_PROBLEMS ? say(OWN_PROBLEMS, code) : t(zh, en),
    detail: [sentence, hint].filter(Boolean).join(' '),
  };
}
