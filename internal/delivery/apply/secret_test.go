package apply

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func secret(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	return parse(t, "{apiVersion: v1, kind: Secret, metadata: {name: login}, "+fields+"}")
}

func TestStringDataIsComparedAsData(t *testing.T) {
	s := store(t, secret(t, `stringData: {user: admin, password: hunter2, blank: ""}`))
	assert.False(t, s.compare(secret(t, `data: {user: YWRtaW4=}, stringData: {password: hunter2, blank: ""}`), nil).Modified)
	assert.Equal(t, []string{"-password: '***'"}, changedLines(s.compare(secret(t, `stringData: {user: admin, blank: ""}`), nil)))
}

func TestDiffsShowWhichValuesDifferAndNothingOfThem(t *testing.T) {
	s := store(t, secret(t, "stringData: {user: admin, password: hunter2}"))
	desired := secret(t, "stringData: {user: admin, password: swordfish}")
	for _, ignorer := range []*Ignorer{nil, ignoring(t, IgnoreRule{JSONPointers: []string{"/kind", "/apiVersion"}})} {
		d := s.compare(desired, ignorer)
		assert.Equal(t, []string{"-password: '*** (live)'", "+password: '*** (desired)'"}, changedLines(d))
		assert.Contains(t, d.Unified(), "user: '***'")
		assert.JSONEq(t, `{"data": {"password": "*** (desired)"}}`, d.MergePatch())
	}
	missing, err := Compare(desired, nil, CompareOptions{})
	require.NoError(t, err)
	assert.Contains(t, changedLines(missing), "+password: '***'")
}

func TestASecretsStampSaysNothingOfItsValues(t *testing.T) {
	stampFor := func(fields string) stamp { return stampOn(store(t, secret(t, fields)).live()) }
	assert.NotZero(t, stampFor("stringData: {pin: '1'}"))
	assert.Equal(t, stampFor("stringData: {pin: '1'}"), stampFor("stringData: {pin: '2'}"))
}

func TestAMalformedSecretIsRefusedByKey(t *testing.T) {
	for fields, message := range map[string]string{
		"stringData: {pin: 987654}": "stringData.pin of Secret login is not text: put it in quotes",
		"data: {pin: 'hunter 2'}":   "data.pin of Secret login is not base64: encode it, or move it to stringData",
		"data: hunter2":             "data of Secret login is not a map of keys to text",
	} {
		_, err := Compare(secret(t, fields), nil, CompareOptions{})
		assert.EqualError(t, err, message)
	}
}

func TestTheServersWordsAboutASecretAreWithheldUnlessHarmless(t *testing.T) {
	login, err := prepare(secret(t, "stringData: {password: hunter2}"))
	require.NoError(t, err)
	secrets := schema.GroupResource{Resource: "secrets"}

	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "login", field.ErrorList{field.Invalid(field.NewPath("data").Key("password"), "hunter2", "too weak")})
	for _, refusal := range []error{
		invalid,
		apierrors.NewInternalError(errors.New("cannot convert aHVudGVyMg==")),
		apierrors.NewForbidden(secrets, "login", errors.New("hunter2 is too weak")),
		apierrors.NewForbidden(secrets, "login", errors.New(`admission webhook "x" denied the request: it begins with hunte`)),
	} {
		told := discreet(refusal, login)
		assert.NotRegexp(t, "hunte|aHVudGVy", told.Error())
		assert.Equal(t, apierrors.ReasonForError(refusal), apierrors.ReasonForError(told))
	}
	assert.ErrorContains(t, discreet(invalid, login), "at data[password] (Invalid)")
	assert.ErrorContains(t, discreet(apierrors.NewForbidden(secrets, "login", errors.New("cannot patch: access denied")), login), "cannot patch")
	assert.ErrorContains(t, discreet(invalid, parse(t, web)), "too weak")
}
