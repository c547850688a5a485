"""The classifiers, one to a file. A new one is named in the three places below."""

from typing import Annotated

from pydantic import Field

from detector.classifiers.base import Classifier, Options
from detector.classifiers.kmeans import KMeans, KMeansOptions
from detector.classifiers.naive_bayes import NaiveBayes, NaiveBayesOptions
from detector.classifiers.online import Online, OnlineOptions
from detector.classifiers.qda import QDA, QDAOptions
from feeds.settings import Section

type AnyClassifier = Annotated[KMeans | NaiveBayes | QDA | Online, Field(discriminator="kind")]

CLASSIFIERS: frozendict[str, type[Classifier]] = frozendict(
    kmeans=KMeans, naive_bayes=NaiveBayes, qda=QDA, online=Online
)


class ModelSettings(Section):
    kmeans: KMeansOptions = KMeansOptions()
    naive_bayes: NaiveBayesOptions = NaiveBayesOptions()
    qda: QDAOptions = QDAOptions()
    online: OnlineOptions = OnlineOptions()

    def options(self) -> dict[str, Options]:
        return dict(self)
