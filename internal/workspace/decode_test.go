package workspace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"

	argov1 "github.com/kcp-tender/tender/apis/argo/v1alpha1"
	eraserv1 "github.com/kcp-tender/tender/apis/eraser/v1"
	fleetv1 "github.com/kcp-tender/tender/apis/fleet/v1alpha1"
	imagev1 "github.com/kcp-tender/tender/apis/image/v1beta2"
	socialweb "github.com/kcp-tender/tender/apis/socialweb/v1alpha1"
)

func TestTheFastDecoderReadsEveryKindAsKubernetesDoes(t *testing.T) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		argov1.AddToScheme, eraserv1.AddToScheme, fleetv1.AddToScheme, imagev1.AddToScheme, socialweb.AddToScheme, apisv1alpha1.AddToScheme)
	require.NoError(t, builder.AddToScheme(scheme))
	const freeForm = `{"big":9007199254740993,"none":null,"text":"<\u00e9>"}`
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), serializer.NewCodecFactory(scheme)).NilChance(0.2).NumElements(0, 2).MaxDepth(12).Funcs(
		func(raw *runtime.RawExtension, _ randfill.Continue) { raw.Raw = []byte(freeForm) },
		func(raw *apiextensionsv1.JSON, _ randfill.Continue) { raw.Raw = []byte(freeForm) },
		func(fields *metav1.FieldsV1, _ randfill.Continue) { fields.SetRawBytes([]byte(`{"f:spec":{}}`)) },
	)
	kinds := 0
	for gvk, goType := range scheme.AllKnownTypes() {
		kind, isObject := reflect.New(goType).Interface().(client.Object)
		if !isObject {
			continue
		}
		kinds++
		for range 20 {
			written, want, got := blank(kind), blank(kind), blank(kind)
			filler.Fill(written)
			data, err := json.Marshal(written)
			require.NoError(t, err, gvk)
			require.NoError(t, kubejson.Unmarshal(data, want), gvk)
			require.NoError(t, jsonv2.Unmarshal(data, got), gvk)
			require.Equal(t, want, got, gvk)

			decoder := &eventDecoder{lines: bufio.NewReader(bytes.NewReader(fmt.Appendf(nil, "{\"type\":\"ADDED\",\"object\":%s}\n", data))), kind: kind}
			_, watched, err := decoder.Decode()
			require.NoError(t, err, gvk)
			require.Equal(t, want, watched, gvk)
		}
	}
	require.Greater(t, kinds, 15)
}
